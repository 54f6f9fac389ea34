package diagnose

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/monitor"
)

func raise(s scene, worst, latest int) {
	s.gpu().WorstXid = config.Known(monitor.Xid{Code: worst, Time: epoch})
	s.gpu().Xid = config.Known(monitor.Xid{Code: latest, Time: epoch})
}

func link(s scene, width, widest int) {
	s.gpu().PCIeWidth = config.Known(width)
	s.gpu().WidestPCIeWidth = config.Known(widest)
	s.gpu().MaxPCIeWidth = config.Known(16)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	closed := config.Known(machine.Closure{Cause: machine.FatalXid, Xid: config.Known(119), Cure: machine.Reset, By: "ann", Until: epoch.Add(time.Hour)})
	for _, c := range []struct {
		name   string
		want   Severity
		says   string
		change func(scene)
	}{
		{"a program's Xid", Warning, "program crashed", func(s scene) { raise(s, 68, 68) }},
		{"a context switch that timed out", Warning, "stays in service", func(s scene) { raise(s, 109, 109) }},
		{"a contained memory error", Warning, "Run that again", func(s scene) { raise(s, 94, 94) }},
		{"a fatal Xid behind a harmless one", Critical, "Xid 119", func(s scene) { raise(s, 119, 45) }},
		{"off the bus", Critical, "reboot", func(s scene) { raise(s, 79, 79) }},
		{"an ECC count alone", Warning, "2 uncorrected", func(s scene) { s.gpu().ECCErrors = config.Known(2) }},
		{"an ECC count and a fatal Xid", Critical, "Xid 48", func(s scene) { s.gpu().ECCErrors = config.Known(2); raise(s, 48, 48) }},
		{"a pending remapping", "", "", func(s scene) { s.gpu().RemapPending = config.Known(true) }},
		{"a failed remapping", Critical, "replaced", func(s scene) { s.gpu().RemapFailed = config.Known(true) }},
		{"a narrow slot", "", "", func(s scene) { s.run(10, 90, gib); link(s, 8, 8) }},
		{"a link that narrows at rest", "", "", func(s scene) { link(s, 2, 16) }},
		{"a link that was wider", Warning, "ran at x16 before", func(s scene) { s.run(10, 90, gib); link(s, 4, 16) }},
		{"closed, with no Xid heard", Critical, "cotenant reopen 1", func(s scene) { s.gpu().Closed = closed }},
		{"closed and let go", Critical, "closed after Xid 119, by ann", func(s scene) {
			s.gpu().Closed = closed
			s.gpu().Fault = monitor.Released
			s.gpu().Error = "in any words"
		}},
		{"not permitted", "", "", func(s scene) {
			s.gpu().Fault = monitor.NotPermitted
			s.gpu().Error = "in any words"
		}},
	} {
		f, _ := watch(NewWindow(), 0, 9, c.change).Worst("1")
		if f.Severity != c.want || !strings.Contains(f.Summary+f.Advice, c.says) || len(f.Short) > longestShort {
			t.Errorf("%s: got %+v, want %q saying %q", c.name, f, c.want, c.says)
		}
	}
}

func TestOnlyTheDaemonHeardTheXidAndSawTheWiderLink(t *testing.T) {
	t.Parallel()
	daemon := NewWindow()
	watch(daemon, 0, 9, func(s scene) { raise(s, 31, 31); link(s, 16, 16) })
	asker := NewWindow()
	asker.Recall(daemon.Past())
	f, _ := watch(asker, 10, 12, func(s scene) { s.run(10, 90, gib); link(s, 4, 4) }).Worst("1")
	if !strings.Contains(f.Summary, "Xid 31") || !strings.Contains(f.Summary, "x16 before") {
		t.Errorf("got %+v", f)
	}
}

func TestUntrustedSharesBlameNobody(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		want   string
		change func(scene)
	}{
		"an MPS server alone": {"", func(s scene) { s.run(10, 0, 2*gib).MPSServer = true }},
		"MPS clients at work": {"", func(s scene) {
			s.run(10, 100, 26*config.MiB).MPSServer = true
			s.run(11, 0, 8*gib).MPSClient = true
			s.run(12, 0, 8*gib).MPSClient = true
		}},
		"an MPS client on a GPU that rests": {"1:idle-holder", func(s scene) {
			s.run(10, 0, 26*config.MiB).MPSServer = true
			s.run(11, 0, 8*gib).MPSClient = true
		}},
		"load credited to nobody, beside some that is": {"", func(s scene) {
			s.run(10, 10, gib)
			s.run(11, 80, 8*gib).Util.Value = 0
			s.gpu().Uncredited = 80
		}},
		"a job that is credited on only one of its GPUs": {"", func(s scene) {
			s.runOn(0, 10, 90, 8*gib)
			s.run(10, 90, 8*gib).Util.Value = 0
			s.gpu().Uncredited = 90
		}},
	} {
		d := watch(NewWindow(), 0, 601, c.change)
		if drawn(d) != c.want {
			t.Errorf("%s: want %q, got %+v", name, c.want, d)
		}
	}
}

func TestLowOccupancyIsNoReasonToShare(t *testing.T) {
	t.Parallel()
	d := watch(NewWindow(), 0, 9, func(s scene) {
		s.run(10, 100, gib)
		s.gpu().Occupancy.Value = 5
	})
	if drawn(d) != "1:low-occupancy" || !strings.Contains(fmt.Sprint(d), "Sharing would not help") {
		t.Errorf("got %+v", d)
	}
}
