package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// A table is printed as Markdown when all the benchmarks have run.
type table struct {
	header string
	rows   []string
}

var (
	peerTable     = table{header: "work | cotenant | peer | ratio | target"}
	capTable      = table{header: "work | with the library | without | added | target"}
	workloadTable = table{header: "workload | run as | time | sooner | GPU busy | memory in use | mean wait | longest wait | out of memory"}
)

func TestMain(m *testing.M) {
	status := m.Run()
	for _, t := range []table{peerTable, capTable, autoTable, workloadTable} {
		if len(t.rows) > 0 {
			fmt.Printf("\n| %s |\n|%s\n| %s |\n", t.header, strings.Repeat("---|", strings.Count(t.header, "|")+1), strings.Join(t.rows, " |\n| "))
		}
	}
	os.Exit(status)
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, strings.Join(cells, " | ")) }

// A figure is an amount with its unit.
type figure struct {
	amount float64
	unit   string
}

func (f figure) String() string {
	if f.amount >= 100 {
		return fmt.Sprintf("%.0f %s", f.amount, f.unit)
	}
	return fmt.Sprintf("%.3g %s", f.amount, f.unit)
}

func milliseconds(d time.Duration) figure { return figure{d.Seconds() * 1000, "ms"} }
func seconds(d time.Duration) figure      { return figure{d.Seconds(), "s"} }

func verdict(target string, met bool) string {
	if met {
		return target + ": met"
	}
	return target + ": **missed**"
}

func spellRatio(ratio float64) string {
	if ratio < 0.5 {
		return fmt.Sprintf("1/%.3g", 1/ratio)
	}
	return fmt.Sprintf("%.3g×", ratio)
}

// compare adds a row whose target is a ratio to the peer, or 0 for none.
func compare(work string, ours figure, peer string, theirs figure, atMost float64) {
	ratio, target := ours.amount/theirs.amount, ""
	if atMost > 0 {
		target = verdict(spellRatio(atMost), ratio <= atMost)
	}
	peerTable.add(work, ours.String(), peer+" "+theirs.String(), spellRatio(ratio), target)
}

// bound adds a row whose target is absolute.
func bound(work string, ours figure, under float64) {
	peerTable.add(work, ours.String(), "", "", verdict("under "+figure{under, ours.unit}.String(), ours.amount < under))
}

func needs(b *testing.B, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			b.Skipf("needs %s: internal/testing/bench/run installs it", program)
		}
	}
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// medians runs the works in turn, so that a busy moment falls on all of them alike.
func medians(rounds int, works ...func()) []time.Duration {
	const aftermath = 100 * time.Millisecond // what a daemon does after it has answered must not fall on the next work
	times := make([][]time.Duration, len(works))
	for range rounds {
		for i, work := range works {
			time.Sleep(aftermath)
			times[i] = append(times[i], timed(work))
		}
	}
	result := make([]time.Duration, len(works))
	for i := range works {
		result[i] = median(times[i])
	}
	return result
}
