// Package metrics spells a machine and a queue in Prometheus's text format. It does so by hand, because the client
// library would add to the start-up of every command.
package metrics

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
)

// ContentType is the format that Write writes.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// A Family is one metric and its samples.
type Family struct {
	Name    string   `json:"name"`
	Help    string   `json:"help"`
	Type    string   `json:"type"`
	Samples []Sample `json:"samples"`
}

// A Sample is a value that is known. An unknown one has no sample.
type Sample struct {
	Labels labels  `json:"labels"`
	Value  float64 `json:"value"`
}

type labels map[string]string

// with gives a copy that has more names and values.
func (l labels) with(pairs ...string) labels {
	more := labels{}
	maps.Copy(more, l)
	for pair := range slices.Chunk(pairs, 2) {
		more[pair[0]] = text.Clean(pair[1])
	}
	return more
}

// Write prints the families.
func Write(w io.Writer, families []Family) error {
	out := bufio.NewWriter(w)
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`) // a clean value has no newline
	for _, family := range families {
		fmt.Fprintf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", family.Name, family.Help, family.Type)
		for _, sample := range family.Samples {
			var pairs []string
			for _, name := range slices.Sorted(maps.Keys(sample.Labels)) {
				pairs = append(pairs, name+`="`+escape.Replace(sample.Labels[name])+`"`)
			}
			series := family.Name
			if len(pairs) > 0 {
				series += "{" + strings.Join(pairs, ",") + "}"
			}
			fmt.Fprintln(out, series, strconv.FormatFloat(sample.Value, 'f', -1, 64))
		}
	}
	return out.Flush()
}
