package diagnose

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

// A point is one row of a recorded run. A figure that the recording lacks is unknown.
type point struct {
	second           int
	util, memoryUtil config.Maybe[float64]
	used, total      config.Bytes
}

type recording struct {
	name   string
	points []point
}

func recordings(t *testing.T) []recording {
	t.Helper()
	var all []recording
	for _, path := range rig.Data(t, "runs/*-*.csv") {
		all = append(all, readRecording(t, path))
	}
	return all
}

func readRecording(t *testing.T, path string) recording {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	r := recording{name: filepath.Base(path)}
	for _, row := range rows[1:] {
		figure := func(column string) config.Maybe[float64] {
			value, err := strconv.ParseFloat(row[slices.Index(rows[0], column)], 64)
			return config.Maybe[float64]{Value: value, Known: err == nil}
		}
		r.points = append(r.points, point{
			second:     int(figure("t_s").Value),
			util:       figure("util_percent"),
			memoryUtil: figure("memory_util_percent"),
			used:       config.Bytes(figure("memory_used_mib").Value) * config.MiB,
			total:      config.Bytes(figure("memory_total_mib").Value) * config.MiB,
		})
	}
	return r
}

// steady says that its memory keeps within a twentieth of the card.
func (r recording) steady() bool {
	var used []config.Bytes
	for _, p := range r.points {
		used = append(used, p.used)
	}
	return slices.Max(used)-slices.Min(used) < r.points[0].total/20
}

func (r recording) seconds() int { return r.points[len(r.points)-1].second }

// with lays a fault over a copy of the recording.
func (r recording) with(change func(*point)) recording {
	r.points = slices.Clone(r.points)
	for i := range r.points {
		change(&r.points[i])
	}
	return r
}

// A step is a moment at which a finding appeared, cleared or changed its severity.
type step struct {
	second   int
	severity Severity
}

// play shows the run as one process with no claim, which always has a core busy. Both make findings likelier.
func (r recording) play(settings config.Settings) map[Kind][]step {
	steps := map[Kind][]step{}
	shown := map[Kind]Severity{}
	w := NewWindow()
	for _, p := range r.points {
		w.Add(viewAt(p.second, 1, p.show))
		now := map[Kind]Severity{}
		for _, f := range w.Findings(settings).Findings {
			now[f.Kind] = f.Severity
		}
		for _, kind := range worstFirst {
			if now[kind] != shown[kind] {
				steps[kind] = append(steps[kind], step{p.second, now[kind]})
			}
		}
		shown = now
	}
	return steps
}

func (p point) show(s scene) {
	var unknown config.Maybe[float64]
	s.runOn(0, 10, p.util.Value, p.used).CPU.Value = 100
	gpu := &s.GPUs[0]
	gpu.MemoryTotal.Value = p.total
	gpu.MemoryFree.Value = p.total - p.used
	gpu.MemoryUtil = p.memoryUtil
	gpu.SMActivity = unknown
	gpu.Occupancy = unknown
	gpu.Bandwidth = unknown
}

func warns(s step) bool { return s.severity.rank() >= Warning.rank() }

// With -v it prints the table of docs/why.md.
func TestRecordedRunsDrawSteadyFindings(t *testing.T) {
	t.Parallel()
	all := recordings(t)
	type tally struct{ runs, raised, seconds int }
	tallies := map[string]tally{}
	steady := 0
	seconds := 0
	for _, r := range all {
		seconds += r.seconds()
		played := r.play(config.Default())
		if r.steady() {
			steady++
		}
		if r.steady() && slices.ContainsFunc(played[MemoryPressure], warns) {
			t.Errorf("%s is steady, and draws a warning about memory: %v", r.name, played[MemoryPressure])
		}
		for kind, steps := range played {
			counted := map[string]bool{}
			for i, s := range steps {
				until := r.seconds()
				if i+1 < len(steps) {
					until = steps[i+1].second
				}
				if i+1 < len(steps) && until-s.second < 60 {
					t.Errorf("%s: %s changes twice in a minute: %v", r.name, kind, steps)
				}
				if s.severity == "" {
					continue
				}
				row := fmt.Sprintf("%s (%s)", kind, s.severity)
				sum := tallies[row]
				if !counted[row] {
					counted[row] = true
					sum.runs++
				}
				sum.raised++
				sum.seconds += until - s.second
				tallies[row] = sum
			}
		}
	}
	t.Logf("%d runs, %d of them steady, of %s in all", len(all), steady, time.Duration(seconds)*time.Second)
	for row, sum := range tallies {
		t.Logf("%s: in %d runs, raised %d times, shown %.1f%% of the time", row, sum.runs, sum.raised, 100*float64(sum.seconds)/float64(seconds))
	}
}

func TestFaultsLaidOverRecordedRunsAreFound(t *testing.T) {
	t.Parallel()
	settings := config.Default()
	settings.Diagnose.IdleAfter = 2 * time.Minute
	const (
		onset  = 300 // seconds; every run has begun to work by then
		length = 599
	)
	for _, r := range recordings(t) {
		if r.seconds() < length || !r.steady() {
			continue
		}
		r.points = slices.DeleteFunc(r.points, func(p point) bool { return p.second > length })
		// The run's own steps and noise stay, on a card that is half full and loses 1 MiB a second.
		leak := r.with(func(p *point) {
			p.used += p.total/2 - r.points[0].used + config.Bytes(p.second)*config.MiB
		})
		stall := r.with(func(p *point) {
			if p.second >= onset {
				p.util.Value = 0
			}
		})
		pauses := r.with(func(p *point) {
			if p.second >= onset && p.second%8 < 3 {
				p.util.Value = 0
			}
		})
		for kind, faulty := range map[Kind]recording{MemoryPressure: leak, IdleHolder: stall, InputStarved: pauses} {
			steps := faulty.play(settings)[kind]
			if len(steps) == 0 || !warns(steps[len(steps)-1]) {
				t.Errorf("%s ends with no warning of %s: %v", r.name, kind, steps)
			}
		}
	}
}
