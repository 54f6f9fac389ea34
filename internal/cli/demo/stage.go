// Package demo sets up a private queue on the simulated workstation, and takes it down again.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/cli/simulated"
	"cotenant/internal/daemon"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/instance"
	"cotenant/monitor"
)

// DaemonCommand is the hidden command that must call Serve.
const DaemonCommand = "demo-daemon"

const folderPrefix = "cotenant-demo-"

// A Stage is a running demo.
type Stage struct {
	Paths config.Paths
	GPUs  string // the folder of the simulated GPUs
	// Context is the user's, with the demo's queue and GPUs, and with this program on its PATH.
	Context job.Context

	daemon   *exec.Cmd
	lifeline io.Closer
}

// Start makes a temporary queue with its daemon. The daemon takes it all down when this process ends, however it does.
func Start() (*Stage, error) {
	home, err := os.MkdirTemp("", folderPrefix)
	if err != nil {
		return nil, err
	}
	s := &Stage{GPUs: gpusIn(home)}
	if err := s.prepare(home); err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	if err := s.startDaemon(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	return s, nil
}

func gpusIn(home string) string { return filepath.Join(home, "gpus") }

func (s *Stage) prepare(home string) (err error) {
	ledger := filepath.Join(home, "ledger")
	bin := filepath.Join(home, "bin")
	err = errors.Join(
		os.Mkdir(ledger, 0o700), os.Mkdir(bin, 0o700), os.Mkdir(s.GPUs, 0o700), os.Symlink(instance.Executable(), filepath.Join(bin, "cotenant")),
		os.Setenv("COTENANT_HOME", home), os.Setenv("COTENANT_LEDGER", ledger), os.Unsetenv("CUDA_VISIBLE_DEVICES"),
	)
	if err != nil {
		return err
	}
	s.Paths, err = config.Locate()
	if err != nil {
		return err
	}
	s.Context, err = job.Here()
	s.Context.Env = s.Context.Env.With(simulated.FolderVariable, s.GPUs).With("PATH", bin+":"+os.Getenv("PATH"))
	return err
}

func (s *Stage) startDaemon() (err error) {
	s.daemon, err = instance.Detached(s.Paths, DaemonCommand)
	if err != nil {
		return err
	}
	s.lifeline, err = s.daemon.StdinPipe()
	if err != nil {
		return err
	}
	complaints, err := s.daemon.StderrPipe()
	if err != nil {
		return err
	}
	if err := s.daemon.Start(); err != nil {
		return err
	}
	if complaint, _ := io.ReadAll(complaints); len(complaint) > 0 {
		return errors.Join(fmt.Errorf("the demo's daemon: %s", complaint), s.Close())
	}
	return nil
}

// Close returns when the jobs have stopped and the files are gone.
func (s *Stage) Close() error {
	s.lifeline.Close()
	return s.daemon.Wait()
}

// Serve is the demo's daemon. It runs until its lifeline ends.
func Serve(ctx context.Context, lifeline io.Reader) error {
	paths, err := config.Locate()
	if err != nil {
		return err
	}
	if !strings.HasPrefix(filepath.Base(paths.Home), folderPrefix) {
		return errors.New("this is a part of `cotenant demo`: run that")
	}
	defer os.RemoveAll(paths.Home)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ready := func() error {
		go func() {
			defer stop()
			_, _ = io.Copy(io.Discard, lifeline)
			cancelAll(ctx, api.NewClient(paths, api.StartNever))
		}()
		// So that no supervisor ever starts a daemon on the real GPUs in this one's place.
		return errors.Join(instance.SetStopped(paths, true), instance.Ready(paths))
	}
	return daemon.Run(ctx, daemon.Options{
		Paths: paths, Ready: ready, Embedded: true,
		OpenMonitor: func(interval time.Duration) monitor.Source { return simulated.Open(gpusIn(paths.Home), interval) },
	})
}

func cancelAll(ctx context.Context, queue *api.Client) {
	if _, err := queue.Change(ctx, api.Change{Verb: api.Cancel, Targets: api.EveryJob()}); err == nil {
		_, _ = queue.Wait(ctx, api.Targets{})
	}
}
