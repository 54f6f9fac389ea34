package kernel

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cotenant/config"
)

const (
	longestLine = 16 << 20
	mostKernels = 1_000_000
	// mostOpen is more compilers than any build runs at once.
	mostOpen = 1024
)

// A Build is the kernels in a build's output.
type Build struct {
	Kernels []Compiled
	// Incomplete counts the kernels that were named, and whose figures never came.
	Incomplete int
	// Mixed says that several compilers wrote at once, so that figures may have gone to the wrong kernel.
	Mixed bool
}

// Read finds the kernels in the output of `nvcc -Xptxas -v` or `cuobjdump -res-usage`. It skips other lines,
// and what a build tool puts in front of a line. A kernel that is reported twice alike is listed once.
func Read(r io.Reader) (Build, error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, longestLine)
	p := parser{seen: map[Compiled]bool{}}
	for lines.Scan() {
		// A progress bar begins anew after a carriage return.
		for line := range strings.SplitSeq(lines.Text(), "\r") {
			line = plain(line)
			understood := p.readPtxas(line)
			if !understood {
				p.readCuobjdump(line)
			}
		}
		if len(p.Kernels) > mostKernels {
			return Build{}, fmt.Errorf("it has too many kernels: the limit is %d", mostKernels)
		}
	}
	p.Incomplete += len(p.open)
	if p.function != "" {
		p.Incomplete++
	}
	err := lines.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return Build{}, fmt.Errorf("it has a line of over %s, so it is no compiler's output", config.Bytes(longestLine))
	case err != nil:
		return Build{}, err
	case len(p.Kernels) == 0:
		return Build{}, errors.New("no kernels found: give it the output of `nvcc -Xptxas -v FILE.cu 2>&1` or `cuobjdump -res-usage PROGRAM`")
	}
	return p.Build, nil
}

// plain drops colours, and undoes what a web page does to spaces.
func plain(line string) string {
	if strings.Contains(line, "\x1b") {
		line = ansi.Strip(line)
	}
	return strings.ReplaceAll(line, "\u00a0", " ")
}

type parser struct {
	Build
	seen map[Compiled]bool

	open        []Compiled // kernels that ptxas has begun, with the one that it last spoke of at the end
	aboutKernel bool       // whether the properties that follow are a kernel's, and not a device function's

	target, function string // where cuobjdump is
}

func (p *parser) readPtxas(line string) bool {
	if _, rest, ok := strings.Cut(line, "Compiling entry function '"); ok {
		name, rest, _ := strings.Cut(rest, "' for '")
		target, _, _ := strings.Cut(rest, "'")
		p.begin(Compiled{Name: name, Target: target})
		return true
	}
	if _, name, ok := strings.Cut(line, "Function properties for "); ok {
		p.turnTo(strings.TrimSpace(name))
		return true
	}
	if len(p.open) == 0 {
		return false
	}
	current := &p.open[len(p.open)-1]
	if spills, ok := amountOf(line, " bytes spill stores"); ok && p.aboutKernel {
		current.Spills = config.Known(spills)
	}
	regs, ok := amountOf(line, " registers")
	if !ok || !strings.Contains(line, ": Used ") {
		return false
	}
	current.Regs = regs
	current.memory, _ = amountOf(line, " bytes smem")
	current.barriers, ok = amountOf(line, " barrier")
	if !ok {
		current.barriers = 1
	}
	p.add(*current)
	p.Mixed = p.Mixed || (len(p.open) > 1 && !p.aboutKernel)
	p.open = p.open[:len(p.open)-1]
	p.aboutKernel = false
	return true
}

func (p *parser) begin(c Compiled) {
	if len(p.open) == mostOpen {
		p.open = p.open[1:]
		p.Incomplete++
	}
	// Figures follow the name of their kernel, but not its target. So only a twin, or a name that comes between them, misleads.
	twin := slices.ContainsFunc(p.open, func(other Compiled) bool { return other.Name == c.Name })
	p.Mixed = p.Mixed || twin || p.aboutKernel
	p.open = append(p.open, c)
	p.aboutKernel = false
}

func (p *parser) turnTo(name string) {
	i := slices.IndexFunc(p.open, func(c Compiled) bool { return c.Name == name })
	if i >= 0 {
		p.Mixed = p.Mixed || p.aboutKernel
		c := p.open[i]
		p.open = append(slices.Delete(p.open, i, i+1), c)
	}
	p.aboutKernel = i >= 0
}

func (p *parser) readCuobjdump(line string) {
	words := strings.Fields(line)
	n := len(words)
	switch {
	case n >= 3 && words[n-3] == "arch" && words[n-2] == "=" && strings.HasPrefix(words[n-1], "sm_"):
		p.target = words[n-1]
	case n >= 2 && words[n-2] == "Function" && strings.HasSuffix(words[n-1], ":"):
		p.function = strings.TrimSuffix(words[n-1], ":")
	case p.function != "":
		regs, hasRegs := valueOf(words, "REG:")
		memory, hasMemory := valueOf(words, "SHARED:")
		if !hasRegs || !hasMemory {
			return
		}
		// Constant bank 0 holds a launch's parameters, so a device function has none.
		if _, isKernel := valueOf(words, "CONSTANT[0]:"); isKernel {
			p.add(Compiled{Name: p.function, Target: p.target, Regs: regs, memory: memory, barriers: 1, dumped: true})
		}
		p.function = ""
	}
}

func (p *parser) add(c Compiled) {
	if !p.seen[c] {
		p.seen[c] = true
		p.Kernels = append(p.Kernels, c)
	}
}

// amountOf reads the number before a unit, as in "8192 bytes smem".
func amountOf(line, unit string) (int, bool) {
	before, _, found := strings.Cut(line, unit)
	if !found {
		return 0, false
	}
	return amount(before[strings.LastIndexAny(before, " \t")+1:])
}

// valueOf reads the number after a key, as in "REG:38".
func valueOf(words []string, key string) (int, bool) {
	for _, word := range words {
		if value, ok := strings.CutPrefix(word, key); ok {
			return amount(value)
		}
	}
	return 0, false
}

func amount(digits string) (int, bool) {
	n, err := strconv.Atoi(digits)
	if err != nil || n < 0 || n > largestAmount {
		return 0, false
	}
	return n, true
}
