package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/study/kernel"
	"cotenant/internal/study/kernel/picture"
)

type compiledJSON struct {
	Name      string            `json:"name"`
	Demangled string            `json:"demangled_name"`
	Spills    config.Maybe[int] `json:"spill_store_bytes"`
	occupancyJSON
}

func printCompiled(kernels []builtKernel, asJSON bool) error {
	if asJSON {
		all := make([]compiledJSON, len(kernels))
		for i, k := range kernels {
			all[i] = compiledJSON{k.Name, k.Demangled(), k.Spills, occupancyOf(k.arch, k.block)}
		}
		return printJSON(map[string]any{"kernels": all})
	}
	style := pictureStyle()
	if len(kernels) == 1 {
		k := kernels[0]
		lines := append([]string{text.Clean(k.Demangled())}, picture.Occupancy(k.arch, k.block, style)...)
		if spills := k.Spills.Or(0); spills > 0 {
			lines = append(lines, style.Paragraph("", fmt.Sprintf("It already spills %d bytes of registers to memory, and with fewer it will spill more.", spills))...)
		}
		return printPicture(lines)
	}
	return printKernelTables(kernels, style.Width)
}

// printKernelTables prints a table for each architecture.
func printKernelTables(kernels []builtKernel, width int) error {
	rows := map[kernel.Arch][][]string{}
	for _, k := range kernels {
		rows[k.arch] = append(rows[k.arch], kernelRow(k))
	}
	architectures := slices.SortedFunc(maps.Keys(rows), func(a, b kernel.Arch) int { return a.Capability - b.Capability })
	for i, arch := range architectures {
		if i > 0 {
			fmt.Println()
		}
		fmt.Printf("%s (%s), in blocks of %s\n", arch, arch.Family, text.Count(kernels[0].block.Threads, "thread"))
		table := append([][]string{{"KERNEL", "REGS", "SMEM", "SPILL", "BLOCKS", "OCC", "LIMITER", "NEXT STEP"}}, rows[arch]...)
		if width > 0 {
			shortenNames(table, width)
		}
		if err := printTable(table); err != nil {
			return err
		}
	}
	return nil
}

// shortenNames leaves room for the figures, since a template's name can fill many lines.
func shortenNames(table [][]string, width int) {
	for column := 1; column < len(table[0]); column++ {
		widest := 0
		for _, row := range table {
			widest = max(widest, len(row[column]))
		}
		width -= widest + 2
	}
	for _, row := range table {
		row[0] = text.Shorten(row[0], max(width, 16))
	}
}

func kernelRow(k builtKernel) []string {
	o := occupancyOf(k.arch, k.block)
	spills := "-"
	percent := picture.Percent(o.Percent)
	next := ""
	if bytes, known := k.Spills.Get(); known {
		spills = strconv.Itoa(bytes)
	}
	if len(o.Gains) > 0 {
		next = describeGain(o.Block, o.Gains[0])
	}
	if o.Blocks == 0 {
		next = strings.TrimSuffix("cannot launch; "+next, "; ")
	}
	return []string{text.Clean(k.Demangled()), strconv.Itoa(o.Regs), strconv.Itoa(o.SharedMemory()), spills, strconv.Itoa(o.Blocks), percent, o.Limiter, next}
}

func describeGain(now kernel.Block, gain gainJSON) string {
	var changes []string
	add := func(from, to int, unit string) {
		if from != to {
			changes = append(changes, fmt.Sprint(to, " ", unit))
		}
	}
	add(now.Threads, gain.Threads, "threads")
	add(now.Regs, gain.Regs, "regs")
	add(now.SharedMemory(), gain.SharedMemory(), "smem")
	return strings.Join(changes, ", ") + ": " + picture.Percent(gain.Percent)
}
