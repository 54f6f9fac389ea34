package ui

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	tea "github.com/charmbracelet/bubbletea"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/monitor"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/pane"
)

func TestMain(m *testing.M) {
	// The command line's own flags still win.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40")); err != nil {
		panic(err)
	}
	m.Run()
}

// A recordingQueue lists fixed jobs, and notes what it is asked to change.
type recordingQueue struct {
	mu          sync.Mutex
	listing     api.Listing
	refusal     error
	suggested   config.Maybe[config.Bytes]
	submissions []job.Submission
	changes     []api.Change
	saved       []string
	reopened    []int
	remarks     []string
	log         string // the path of every job's
}

func (q *recordingQueue) List(context.Context, api.Query) (api.Listing, error) { return q.listing, nil }

func (q *recordingQueue) Show(_ context.Context, id int) (api.Job, error) {
	i := slices.IndexFunc(q.listing.Jobs, func(j api.Job) bool { return j.ID == id })
	if i < 0 {
		return api.Job{}, fmt.Errorf("there is no job %d", id)
	}
	shown := q.listing.Jobs[i]
	if q.log != "" {
		shown.Detail = &api.Detail{History: []api.Attempt{{Log: job.Path(q.log)}}}
	}
	return shown, nil
}

func (q *recordingQueue) Source(ctx context.Context, id int) (api.Source, error) {
	j, err := q.Show(ctx, id)
	spec := job.Spec{Command: j.Command, Name: j.Name, GPUs: 1, Memory: config.Memory{Bytes: j.Memory.Value}, TimeLimit: time.Hour}
	return api.Source{Spec: spec, Context: job.Context{Dir: "/where/it/was/added"}}, err
}

func (q *recordingQueue) Preview(job.Spec, job.Context) api.Preview {
	return api.Preview{Starts: true, Sentence: "would start now", Suggested: q.suggested, SuggestedFrom: "like jobs"}
}

func (q *recordingQueue) Submit(_ context.Context, s job.Submission) (api.Receipt, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.submissions = append(q.submissions, s)
	return api.Receipt{IDs: []int{99}}, q.refusal
}

func (q *recordingQueue) Change(_ context.Context, c api.Change) (api.Changed, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.changes = append(q.changes, c)
	return api.Changed{IDs: []int{1}, Remarks: q.remarks}, q.refusal
}

func (q *recordingQueue) SetPaused(context.Context, bool) error { return nil }
func (q *recordingQueue) Current() config.Settings              { return config.Default() }

func (q *recordingQueue) Save(name, value string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.saved = append(q.saved, name+"="+value)
	return nil
}

func (q *recordingQueue) reopen(index int) error {
	q.reopened = append(q.reopened, index)
	return nil
}

type noDisplay struct{}

func (noDisplay) Show(*canvas.Canvas, bool) {}
func (noDisplay) Redraw()                   {}
func (noDisplay) Suspend() error            { return nil }

// A session drives the model as Bubble Tea would, but finishes each message's work before the next.
type session struct {
	*model
	recorded *recordingQueue
	quit     bool
}

func newSession(paths config.Paths, width, height int, view machine.View, listing api.Listing) *session {
	queue := &recordingQueue{listing: listing}
	options := Options{
		Machines: []Machine{{}}, Queue: queue, Settings: queue, Paths: paths, Reopen: queue.reopen,
		Context: job.Context{Dir: "/home/ada/work", Env: job.Words{"HOME=/home/ada", "SHELL=/bin/bash", "CONDA_DEFAULT_ENV=vision"}},
	}
	s := &session{model: newModel(context.Background(), options, noDisplay{}), recorded: queue}
	s.observe(view)
	s.send(tea.WindowSizeMsg{Width: width, Height: height})
	s.poll()
	return s
}

func (s *session) observe(view machine.View) { s.hosts[0].Observe(view, time.Now()) }

// poll lists the queue anew.
func (s *session) poll() {
	s.queues.Here().Hurry()
	s.send(pane.Outcome(s.window.RefreshNow))
}

func (s *session) screen() string { return s.frame.String() }

func sessionOf(t testing.TB, view machine.View, listing api.Listing) *session {
	return newSession(config.Paths{State: t.TempDir()}, 80, 24, view, listing)
}

func (s *session) send(msg tea.Msg) {
	_, cmd := s.Update(msg)
	s.run(cmd)
}

func (s *session) run(cmd tea.Cmd) {
	if cmd == nil {
		return
	}
	switch msg := cmd().(type) {
	case tea.BatchMsg:
		for _, cmd := range msg {
			s.run(cmd)
		}
	case tea.QuitMsg:
		s.quit = true
	default:
		s.send(msg)
	}
}

var namedKeys = map[string]tea.KeyType{
	"enter": tea.KeyEnter, "esc": tea.KeyEscape, "tab": tea.KeyTab, "up": tea.KeyUp, "down": tea.KeyDown, "left": tea.KeyLeft,
	"right": tea.KeyRight, "pgup": tea.KeyPgUp, "pgdown": tea.KeyPgDown, "ctrl+u": tea.KeyCtrlU, "ctrl+t": tea.KeyCtrlT,
}

// keyMessage is a named key, or else text that arrives all at once.
func keyMessage(name string) tea.KeyMsg {
	if kind, named := namedKeys[name]; named {
		return tea.KeyMsg{Type: kind}
	}
	return tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(name)}
}

func (s *session) press(keys ...string) {
	for _, name := range keys {
		s.send(keyMessage(name))
	}
}

func (s *session) paste(text string) {
	s.send(tea.KeyMsg{Type: tea.KeyRunes, Runes: []rune(text), Paste: true})
}

func (s *session) shows(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(s.screen(), text) {
			t.Errorf("the screen lacks %q:\n%s", text, s.screen())
		}
	}
}

// busyMachine has GPUs of 24G, each with a claim and so many processes.
func busyMachine(gpus, processesEach int, name string) machine.View {
	known := config.Known[config.Bytes]
	now := time.Now()
	view := machine.View{System: monitor.System{Time: now, Hostname: "lab", Host: monitor.Host{CPUs: 8}}}
	view.Waiters = []machine.Waiter{{User: name, Name: name, GPUs: 1, Since: now}}
	for i := range gpus {
		gpu := machine.GPU{Room: known(9 * config.GiB), Promised: 2 * config.GiB, Reading: monitor.Reading{
			Index: i, Name: "NVIDIA GeForce RTX 4090", Util: config.Known(float64(i + 40)), Temperature: config.Known(60.0),
			MemoryTotal: known(24 * config.GiB), MemoryUsed: known(12 * config.GiB), MemoryFree: known(12 * config.GiB),
		}}
		gpu.Claims = []machine.Claim{{ID: "claim", User: name, Name: name, Memory: known(8 * config.GiB), Since: now}}
		for p := range processesEach {
			gpu.Processes = append(gpu.Processes, machine.Process{Process: monitor.Process{
				PID: 5_000_000 + 100*i + p, Visible: true, User: monitor.Text(name), Name: monitor.Text(name), Command: monitor.Text(name),
				Memory: known(config.GiB), Util: config.Known(5.0), Ancestors: []monitor.Ancestor{{PID: 70 + i, Name: name}, {PID: 7, Name: "tmux"}},
			}})
		}
		view.GPUs = append(view.GPUs, gpu)
	}
	return view
}

// queueOf has a running job, and after it waiting ones.
func queueOf(jobs int, name string) api.Listing {
	listing := api.Listing{Counts: map[job.State]int{job.Queued: jobs}}
	for id := 1; id <= jobs; id++ {
		listing.Jobs = append(listing.Jobs, api.Job{
			ID: id, Name: fmt.Sprintf("%s-%d", name, id), State: job.Queued, Reason: name, LastLine: name,
			Command: []string{"python", name, "--seed", fmt.Sprint(id)}, GPUCount: 1, Memory: config.Known(8 * config.GiB), SubmittedAt: time.Now(),
		})
	}
	if jobs > 0 {
		listing.Jobs[0].State = job.Running
	}
	return listing
}

func withSweep(listing api.Listing) api.Listing {
	first := len(listing.Jobs) + 1
	listing.Sweeps = []api.Sweep{{ID: 3, Name: "grid", FirstID: first, Total: 10, Counts: map[job.State]int{job.Queued: 5, job.Succeeded: 4, job.Failed: 1}}}
	listing.Jobs = append(listing.Jobs, api.Job{ID: first, Name: "grid-member", Command: []string{"true"}, Sweep: 3, State: job.Queued})
	return listing
}
