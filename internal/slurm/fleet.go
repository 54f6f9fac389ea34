package slurm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"cotenant/config"
	"cotenant/internal/api"
	"cotenant/internal/job"
	"cotenant/internal/supervisor"
	"cotenant/internal/text"
	"cotenant/scheduler"
)

// A Fleet is the configured clusters. Its methods return at once, and are for one goroutine.
// It runs no command until a job or a listing needs one.
type Fleet struct {
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	paths    config.Paths
	changed  func()
	settings config.Settings
	// watchers keeps a cluster that has left the settings, for the sake of its jobs.
	watchers map[string]*watcher
	drain    config.Maybe[scheduler.Drain]
}

// NewFleet returns a fleet that calls changed, on another goroutine, after each reading of a cluster.
func NewFleet(paths config.Paths, settings config.Settings, changed func()) *Fleet {
	f := &Fleet{paths: paths, changed: changed, watchers: map[string]*watcher{}}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.Configure(settings)
	return f
}

// Close leaves the jobs as they are, for the next fleet.
func (f *Fleet) Close() {
	f.cancel()
	f.running.Wait()
}

// Configure takes new settings.
func (f *Fleet) Configure(settings config.Settings) {
	f.settings = settings
	for name, cluster := range settings.Clusters {
		w := f.watcher(name)
		w.locked(func() { w.client, w.interval = client{Cluster: cluster}, settings.Monitor.Interval })
	}
}

func (f *Fleet) watcher(name string) *watcher {
	w := f.watchers[name]
	if w == nil {
		w = &watcher{
			name: name, paths: f.paths, changed: f.changed, interval: f.settings.Monitor.Interval, client: client{unknown: true},
			toTalk: make(chan struct{}, 1), toLook: make(chan struct{}, 1), runs: map[string]*run{}, abandoned: map[string]bool{},
		}
		f.watchers[name] = w
		f.running.Go(func() { w.keepTalking(f.ctx) })
		f.running.Go(func() { w.keepLooking(f.ctx) })
	}
	return w
}

func (f *Fleet) names() []string { return slices.Sorted(maps.Keys(f.settings.Clusters)) }

// Check refuses a job that the settings alone rule out. The remark is for the user.
func (f *Fleet) Check(spec job.Spec) (remark string, err error) {
	names := f.names()
	switch {
	case len(names) == 0:
		return "", fmt.Errorf("--cluster %s: no cluster is configured: add one with `cotenant config set clusters.NAME.slurm_conf /etc/slurm/slurm.conf`", text.Clean(spec.Cluster))
	case slices.Contains(names, spec.Cluster):
		names = []string{spec.Cluster}
	case spec.Cluster != scheduler.AnyCluster:
		return "", fmt.Errorf("there is no cluster %q: choose %s", spec.Cluster, text.Clean(text.List(append(names, "auto"))))
	}
	var largest config.Bytes
	for _, name := range names {
		size := f.settings.Clusters[name].GPUMemory
		if size == 0 && spec.Memory.Bytes > 0 {
			return fmt.Sprintf("Slurm does not know how large a GPU is, so on %[1]s the job takes a whole one: "+
				"set clusters.%[1]s.gpu_memory, or give --mem as a percentage", text.Clean(name)), nil
		}
		largest = max(largest, size)
	}
	switch {
	case spec.Memory.Bytes > largest:
		return "", fmt.Errorf("it needs %s of GPU memory, and gpu_memory is %s: lower --mem, or leave it out for a whole GPU", spec.Memory.Bytes, largest)
	case spec.Memory.Auto:
		return "memory is not measured on a cluster, so with --mem auto the job takes a whole GPU unless a like one has run on this machine", nil
	}
	return "", nil
}

// Add sends a committed run to a cluster, or takes up one that an earlier fleet sent.
func (f *Fleet) Add(cluster string, j Job) {
	w := f.watcher(cluster)
	w.locked(func() {
		r := &run{Job: j}
		r.request, _ = w.load.take(j.Need)
		w.runs[j.Run.Token] = r
	})
	nudge(w.toLook)
	nudge(w.toTalk)
}

// Stop ends a run: at once if it has not started, and otherwise once its controller can pass that on.
func (f *Fleet) Stop(cluster string, which supervisor.Run) {
	w := f.watcher(cluster)
	w.locked(func() {
		if r := w.runs[which.Token]; r != nil {
			r.stop = true
		}
	})
	nudge(w.toLook)
	nudge(w.toTalk)
}

// Clusters gives each one's load, as last read.
func (f *Fleet) Clusters() (clusters []api.Cluster) {
	for _, view := range f.views() {
		summary := view.summary(view.name)
		summary.Error = view.trouble
		clusters = append(clusters, summary)
	}
	return clusters
}

// A view is a copy of what is known of a cluster, to plan on.
type view struct {
	load
	name    string
	trouble string // why it cannot be used
	unread  bool
	backlog int // our runs that it has yet to start
}

// views also keeps the readings coming for a while.
func (f *Fleet) views() (views []view) {
	for _, name := range f.names() {
		w := f.watchers[name]
		w.locked(func() {
			v := view{name: name}
			switch {
			case w.down != nil:
				v.trouble = text.Clean(w.down.Error())
			case w.readAt.IsZero():
				v.trouble, v.unread = "it has not answered yet", true
			default:
				v.load = w.load.clone()
			}
			for _, r := range w.runs {
				if r.last.Node == "" {
					v.backlog++
				}
			}
			if time.Since(w.wantedAt) >= wantedFor {
				nudge(w.toTalk)
			}
			w.wantedAt, views = time.Now(), append(views, v)
		})
	}
	return views
}

// Plan says which waiting jobs go to which cluster now. Of the state it reads the queue's settings, the jobs and the history.
func (f *Fleet) Plan(s scheduler.State, now time.Time) ([]Placement, []scheduler.Wait) {
	if len(s.Waiting) == 0 {
		return nil, nil
	}
	s.Drain = f.drain
	p := planner{views: f.views(), now: now}
	f.drain = p.plan(s)
	return p.placements, p.waits
}
