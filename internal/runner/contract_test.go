package runner_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/runner"
	"cotenant/internal/runner/slurm"
	"cotenant/internal/runner/supervisor"
	"cotenant/internal/testing/rig"
)

// These tests are of what a Runner promises the daemon. What a job can count on, under `run` and `map` too, is in e2e's TestContract….

func TestMain(m *testing.M) {
	supervisor.Divert()
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	os.Exit(m.Run())
}

// A caller plays the daemon's part, in a state folder of its own.
type caller struct {
	*testing.T
	paths config.Paths
	dir   string
	// open makes the runner of one life of the daemon.
	open func(context.Context) runner.Runner
}

func forEachRunner(t *testing.T, test func(caller)) {
	t.Setenv("PATH", rig.StandInSlurm(t, "23.11")+":"+os.Getenv("PATH"))
	settings := config.Default()
	settings.Monitor.Interval = 50 * time.Millisecond
	settings.Clusters = map[string]config.Cluster{"alpha": {}}
	for name, open := range map[string]func(context.Context, config.Paths) runner.Runner{
		"supervisor": func(_ context.Context, paths config.Paths) runner.Runner { return supervisor.NewPool(paths) },
		"slurm": func(ctx context.Context, paths config.Paths) runner.Runner {
			return slurm.NewFleet(ctx, paths, settings, func() {})
		},
	} {
		t.Run(name, func(t *testing.T) {
			paths := config.Paths{State: t.TempDir(), Ledger: t.TempDir()}
			test(caller{t, paths, t.TempDir(), func(ctx context.Context) runner.Runner { return open(ctx, paths) }})
		})
	}
}

func (c caller) launch(line string) runner.Launch {
	spec := job.Spec{Command: job.Words{"sh", "-c", line}}
	order := runner.NewOrder(spec, job.Context{Dir: job.Path(c.dir), Env: job.Words{"PATH=" + os.Getenv("PATH")}})
	order.LogSize = config.MiB
	return runner.Launch{ID: runner.NewID(7, 1), Spec: spec, Cluster: "alpha", Order: func() (runner.Order, error) { return order, nil }}
}

func (c caller) prepare(r runner.Runner, launch runner.Launch) runner.Handle {
	c.Helper()
	handle, err := r.Prepare(launch)
	if err != nil {
		c.Fatal(err)
	}
	return handle
}

func (c caller) run(handle runner.Handle) runner.Outcome {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	defer cancel()
	outcome, err := handle.Run(ctx, func(runner.Status) {})
	if err != nil {
		c.Fatal(err)
	}
	return outcome
}

// runs is what the jobs have written to the file of that name.
func (c caller) runs() string {
	content, _ := os.ReadFile(filepath.Join(c.dir, "runs"))
	return string(content)
}

func TestOnlyALaunchThatIsRunStarts(t *testing.T) {
	forEachRunner(t, func(c caller) {
		r := c.open(c.Context())
		forgotten := c.prepare(r, c.launch("echo forgotten >>runs"))
		outcome := c.run(c.prepare(r, c.launch("echo $COTENANT_JOB_ID >>runs; exit 3")))
		forgotten.Forget()
		if outcome.Kind != runner.Finished || outcome.Code != config.Known(3) || c.runs() != "7\n" {
			c.Errorf("got %+v and %q", outcome, c.runs())
		}
	})
}

func TestAnOrderThatFailsSaysWhoseFaultItIs(t *testing.T) {
	forEachRunner(t, func(c caller) {
		r := c.open(c.Context())
		for kind, err := range map[runner.Kind]error{runner.LaunchFailed: errors.New("why"), runner.NeverStarted: runner.Withdrawal("why")} {
			launch := c.launch("true")
			launch.Order = func() (runner.Order, error) { return runner.Order{}, err }
			if outcome := c.run(c.prepare(r, launch)); outcome.Kind != kind || outcome.Detail != "why" {
				c.Errorf("got %+v, want %s", outcome, kind)
			}
		}
	})
}

func TestTheNextDaemonAdoptsAndStops(t *testing.T) {
	forEachRunner(t, func(c caller) {
		ctx, endFirstDaemon := context.WithCancel(c.Context())
		defer endFirstDaemon()
		launch := c.launch("echo ran >>runs; exec sleep 600")
		handle := c.prepare(c.open(ctx), launch)
		left := make(chan error)
		go func() {
			_, err := handle.Run(ctx, func(runner.Status) {})
			left <- err
		}()
		rig.Eventually(c.T, "it runs", func() bool { return c.runs() != "" })
		endFirstDaemon()
		if err := <-left; !errors.Is(err, context.Canceled) {
			c.Fatalf("got %v", err)
		}

		handle = c.open(c.Context()).Adopt([]runner.Launch{launch})[0]
		handle.Stop(job.StopToRequeue)
		handle.Stop(job.StopToCancel)
		outcome := c.run(handle)
		if outcome.Kind != runner.Stopped || outcome.Cause != job.StopToRequeue || c.runs() != "ran\n" {
			c.Errorf("got %+v and %q", outcome, c.runs())
		}
		handle.Forget()
		if traces, _ := filepath.Glob(filepath.Join(c.paths.State, "*", "*"+launch.ID.Token+"*")); len(traces) > 0 {
			c.Errorf("left %v", traces)
		}
	})
}
