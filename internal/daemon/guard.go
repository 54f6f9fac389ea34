package daemon

import (
	"io"
	"log"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/instance"
)

// A guard is a small process that starts a new daemon if this one dies while jobs wait.
// Supervisors do the same, so it is needed only when jobs wait or are on a cluster, and none runs here.
type guard struct {
	lifeline io.WriteCloser
	failedAt time.Time
}

func (g *guard) keep(d *daemon) {
	switch onClusters := d.runsOnClusters(); {
	case d.queue.Count(job.Queued)+onClusters == 0 || d.Embedded:
		g.dismiss()
	case g.lifeline == nil && !d.hasSupervisor() && time.Since(g.failedAt) > time.Minute:
		if err := g.post(d); err != nil {
			log.Printf("start a guard: %v", err)
			g.failedAt = time.Now()
		}
	}
}

// hasSupervisor leaves out the runs that have ended, which stay for as long as the disk is full.
func (d *daemon) hasSupervisor() bool {
	for _, r := range d.runs {
		if r.cluster == "" && r.ending == nil {
			return true
		}
	}
	return false
}

func (g *guard) post(d *daemon) error {
	cmd, err := instance.Detached(d.Paths, "daemon", "guard")
	if err != nil {
		return err
	}
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	g.lifeline = lifeline
	go func() {
		_ = cmd.Wait()
		d.post(func() {
			if g.lifeline == lifeline {
				g.lifeline = nil
			}
		})
	}()
	return nil
}

func (g *guard) dismiss() {
	if g.lifeline != nil {
		_, _ = g.lifeline.Write([]byte{0}) // a guard that has died needs no telling
		g.lifeline.Close()
		g.lifeline = nil
	}
}

// Guard is the guard's side. Its lifeline gives a byte when it is dismissed, and ends without one when the daemon dies.
func Guard(paths config.Paths, lifeline io.Reader) error {
	if n, _ := lifeline.Read(make([]byte, 1)); n > 0 {
		return nil
	}
	// The pause keeps a daemon that dies at once from spinning.
	time.Sleep(time.Second)
	if !instance.Used(paths) || instance.Stopped(paths) || instance.Running(paths) {
		return nil
	}
	return instance.Start(paths)
}
