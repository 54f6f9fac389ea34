package usage

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/insight/history"
	"cotenant/monitor"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func process(pid int, user, claim string, memory config.Bytes, util float64) machine.Process {
	p := monitor.Process{PID: pid, User: monitor.Text(user), Visible: true, Memory: config.Known(memory), Util: config.Known(util)}
	return machine.Process{Process: p, ClaimID: monitor.Text(claim)}
}

func card(index int, watts, util float64, processes ...machine.Process) machine.GPU {
	reading := monitor.Reading{
		Index: index, UUID: "GPU-" + string(rune('a'+index)), MemoryTotal: config.Known(24 * config.GiB),
		Power: config.Known(watts), Util: config.Known(util),
	}
	return machine.GPU{Reading: reading, Processes: processes}
}

// viewAt has ann's job at work beside an idle notebook, bob's claim on a whole GPU that he leaves unused, and a desktop.
func viewAt(minute int) machine.View {
	shared := card(0, 300, 80, process(1, "root", "ann-1", 10*config.GiB, 80), process(2, "=guest", "", 4*config.GiB, 0))
	shared.Claims = []machine.Claim{{ID: "ann-1", User: "ann", Memory: config.Known(12 * config.GiB), Use: config.Known(10 * config.GiB)}}
	unused := card(1, 20, 0)
	unused.Claims = []machine.Claim{{ID: "bob-1", User: "bob"}}
	desktop := process(3, "gdm", "", config.GiB, 0)
	desktop.Graphics = true
	view := machine.View{GPUs: []machine.GPU{shared, unused, card(2, 10, 0, desktop)}}
	view.Time = noon.Add(time.Duration(minute) * time.Minute)
	return view
}

func TestHalfAnHourOfThreeUsers(t *testing.T) {
	t.Parallel()
	paths := config.Paths{State: t.TempDir()}
	// Two daemons, with a gap between them. Each writes fewer records than would make it drop some.
	for _, first := range []int{0, 40} {
		recorder := history.NewRecorder(paths, config.Default(), func(err error) { t.Error(err) })
		for minute := first; minute <= first+15; minute++ {
			recorder.Add(viewAt(minute))
		}
		recorder.Close()
	}
	for _, span := range []time.Duration{time.Hour, 7 * 24 * time.Hour} {
		until := noon.Add(time.Hour)
		r, err := Gather(paths, until.Add(-span), until)
		if err != nil {
			t.Fatal(err)
		}
		if r.Recorded != 1800 || math.Abs(r.RecordedPercent-50/span.Hours()) > 1e-9 {
			t.Errorf("over %v: %v s were recorded, or %v%%", span, r.Recorded, r.RecordedPercent)
		}
		got := r.Summary()[1]
		for _, row := range r.Rows() {
			got += "\n" + strings.Join(row, " | ")
		}
		want := `Users held 1.0 of the machine's 1.5 GPU-hours. Cards without work drew 15 Wh, which is nobody's.
bob | 0.50 | 0 | 12.0 | 100% | 0.00 Wh
ann | 0.38 | 0 | 6.0 | 0% | 150 Wh
=guest | 0.12 | 0.12 | 2.0 | 100% | 0.00 Wh`
		if got != want {
			t.Errorf("over %v:\n%s", span, got)
		}
		rows := fmt.Sprint(r.CSVRows())
		if !strings.Contains(rows, "['=guest 0.125 0.125 2 100 0 ") {
			t.Error(rows)
		}
	}
}

func TestOnlyWhatIsKnownCounts(t *testing.T) {
	t.Parallel()
	byFirstRelease := history.Record{From: noon, To: noon.Add(time.Hour), GPUs: []history.GPU{{Label: "0"}}}
	onMIG := history.Record{
		From: noon.Add(time.Hour), To: noon.Add(3 * time.Hour), GPUs: []history.GPU{{Label: "0"}, {Label: "0:0"}},
		Users: history.Users{"ann": {GPUSeconds: 3600}}, UsersKnown: 2 * time.Hour,
	}
	r := Build([]history.Record{byFirstRelease, onMIG}, noon, noon.Add(2*time.Hour))
	want := User{Name: "ann", GPUHours: 0.5}
	if r.RecordedPercent != 50 || r.Capacity != 1 || len(r.Users) != 1 || r.Users[0] != want {
		t.Errorf("%+v", r)
	}
}

// Another machine's report may have any name in it.
func TestAUsersNameStaysTextInCSV(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"ann\x1b]0;title\a": "ann", "\x1b[2J=1+1": "'=1+1"} {
		if got := (Report{Users: []User{{Name: name}}}).CSVRows()[0][0]; got != want {
			t.Errorf("%q became %q", name, got)
		}
	}
}
