package slurm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/scheduler"
)

// A Fleet is the runner.Runner for the configured clusters. Its methods return at once, and are for one goroutine.
// It runs no command until a job or a listing needs one.
type Fleet struct {
	ctx      context.Context
	paths    config.Paths
	changed  func()
	settings config.Settings
	// watchers keeps a cluster that has left the settings, for the sake of its jobs.
	watchers map[string]*watcher
	drain    config.Maybe[scheduler.Drain]
	history  []scheduler.Demand
}

// NewFleet returns a fleet that calls changed, on another goroutine, after each reading of a cluster.
// When the context ends, it leaves the jobs as they are, for the next fleet.
func NewFleet(ctx context.Context, paths config.Paths, settings config.Settings, changed func()) *Fleet {
	f := &Fleet{ctx: ctx, paths: paths, changed: changed, watchers: map[string]*watcher{}}
	f.Configure(settings)
	return f
}

// Configure takes new settings.
func (f *Fleet) Configure(settings config.Settings) {
	f.settings = settings
	for name, cluster := range settings.Clusters {
		w := f.watcher(name)
		w.locked(func() {
			if w.current && w.client.Cluster != cluster {
				w.current = false
				wakeUp(w.toTalk)
			}
			w.client = client{Cluster: cluster}
			w.interval = settings.Monitor.Interval
		})
	}
}

func (f *Fleet) watcher(name string) *watcher {
	w := f.watchers[name]
	if w == nil {
		w = &watcher{
			name: name, paths: f.paths, changed: f.changed, interval: f.settings.Monitor.Interval, client: client{unknown: true},
			toTalk: make(chan struct{}, 1), toLook: make(chan struct{}, 1), attempts: map[string]*attempt{}, abandoned: map[string]bool{},
		}
		f.watchers[name] = w
		go w.keepTalking(f.ctx)
		go w.keepLooking(f.ctx)
	}
	return w
}

func (f *Fleet) names() []string { return slices.Sorted(maps.Keys(f.settings.Clusters)) }

// candidates names the clusters that a job may go to.
func (f *Fleet) candidates(cluster string) []string {
	return slices.DeleteFunc(f.names(), func(name string) bool { return cluster != name && cluster != scheduler.AnyCluster })
}

// Refuse says why a job could never run, as far as is known now. Slurm itself judges one that names its cluster.
func (f *Fleet) Refuse(need scheduler.Need) error {
	names := f.candidates(need.Cluster)
	tooSmall := func(name string) bool {
		size := f.settings.Clusters[name].GPUMemory
		return size > 0 && size < need.Memory.Bytes
	}
	switch {
	case len(f.settings.Clusters) == 0:
		return errors.New("--cluster: none is configured: add one with `cotenant config set clusters.NAME.slurm_conf /etc/slurm/slurm.conf`")
	case len(names) == 0:
		return fmt.Errorf("--cluster: there is no cluster %q: the choices are %s", need.Cluster, text.Clean(text.List(append(f.names(), "auto"))))
	case len(slices.DeleteFunc(names, tooSmall)) == 0:
		return fmt.Errorf("it needs %s of GPU memory, which is more than the cluster's gpu_memory: lower --mem, or leave it out for a whole GPU", need.Memory.Bytes)
	case need.Cluster != scheduler.AnyCluster:
		return nil
	}
	p := planner{views: f.views()}
	return scheduler.Refuse(scheduler.State{Nodes: p.nodes()}, p.plannable(need))
}

// Remarks warn of a job that will take more than it asks for.
func (f *Fleet) Remarks(spec job.Spec) (remarks []string) {
	if spec.Cluster != "" && spec.Memory.Auto {
		return []string{"memory is not measured on a cluster, so with --mem auto the job takes a whole GPU unless a like one has run on this machine"}
	}
	for _, name := range f.candidates(spec.Cluster) {
		if f.settings.Clusters[name].GPUMemory == 0 && spec.Memory.Bytes > 0 && spec.GPUs == 1 {
			remarks = append(remarks, fmt.Sprintf("Slurm does not know how large a GPU is, so on %[1]s the job takes a whole one: "+
				"set clusters.%[1]s.gpu_memory, or give --mem as a percentage", text.Clean(name)))
		}
	}
	return remarks
}

// Clusters gives each one's load as last read, and has them read again.
func (f *Fleet) Clusters() (clusters []api.Cluster) {
	for _, name := range f.names() {
		w := f.watchers[name]
		w.locked(func() {
			w.want()
			summary := w.summary
			summary.Name = name
			summary.ReadAt = config.Maybe[time.Time]{Value: w.readAt, Known: !w.readAt.IsZero()}
			if w.down != nil {
				summary.Error = text.Clean(w.down.Error())
			} else if w.readAt.IsZero() {
				summary.Error = unread
			}
			clusters = append(clusters, summary)
		})
	}
	return clusters
}

// want keeps the readings coming for a while.
func (w *watcher) want() {
	if time.Since(w.wantedAt) >= wantedFor {
		wakeUp(w.toTalk)
	}
	w.wantedAt = time.Now()
}

func (f *Fleet) views() (views []view) {
	for _, name := range f.names() {
		w := f.watchers[name]
		w.locked(func() {
			w.want()
			v := view{name: name}
			switch {
			case !w.current:
				v.trouble = unread
			case w.down != nil:
				v.trouble = text.Clean(w.down.Error())
			default:
				v.load = w.load.clone()
			}
			for _, a := range w.attempts {
				if a.last.Node == "" {
					v.backlog++
				}
			}
			views = append(views, v)
		})
	}
	return views
}

// Plan says which waiting jobs go to which cluster now, and why the rest wait.
func (f *Fleet) Plan(waiting []scheduler.Job, now time.Time) ([]Placement, []scheduler.Wait) {
	if len(waiting) == 0 {
		return nil, nil
	}
	p := planner{views: f.views(), now: now, history: f.history}
	f.drain = p.plan(scheduler.State{Queue: f.settings.Queue, Waiting: waiting, Drain: f.drain})
	f.history = p.history
	return p.placements, p.waits
}
