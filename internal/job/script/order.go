package script

import (
	"errors"
	"slices"

	"cotenant/internal/job"
)

// Jobs wait for each member of a group directly until that has made this many pairs. After that they wait for a gate.
const pairsBeforeGate = 1000

// A group is a set of jobs, by their places in the result. Nil is the empty one.
type group struct {
	jobs  []int
	parts []*group // not yet merged into jobs
	uses  int
	gates map[bool]int // by whether the gate needs success
}

func union(a, b *group) *group {
	switch {
	case a == nil || a == b:
		return b
	case b == nil:
		return a
	}
	return &group{parts: []*group{a, b}}
}

func (g *group) members() []int {
	if g == nil {
		return nil
	}
	if g.parts == nil {
		return g.jobs
	}
	seen := map[*group]bool{}
	for stack := slices.Clone(g.parts); len(stack) > 0; {
		part := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if !seen[part] {
			seen[part] = true
			g.jobs = append(g.jobs, part.jobs...)
			stack = append(stack, part.parts...)
		}
	}
	g.jobs = sortedSet(g.jobs)
	g.parts = nil
	return g.jobs
}

func sortedSet(jobs []int) []int {
	slices.Sort(jobs)
	return slices.Compact(jobs)
}

// A frontier is what a shell's next job waits for.
type frontier struct{ succeeded, ended *group }

// A status is that of the last command: a known code, or that of pending jobs.
type status struct {
	code    int
	pending *group
	// covers is set if the pending jobs wait for all the rest of the frontier.
	covers bool
}

// A child is a subshell that has been read.
type child struct {
	from   frontier
	jobs   *group // once these have ended, so has the child
	status status
}

// add makes a job wait for the frontier, and moves the frontier past it.
func (r *reader) add(j Job) error {
	after := r.through(r.frontier.succeeded, true)
	afterAny := r.through(r.frontier.ended, false)
	j.Line = r.line
	j.Waits = job.Waits{After: after, AfterAny: without(afterAny, after)}
	if len(r.result.Jobs) >= job.MaxSubmission {
		return errTooManyJobs
	}
	if err := r.countPairs(j.Waits); err != nil {
		return err
	}
	r.frontier.ended = &group{jobs: []int{len(r.result.Jobs)}}
	r.status = status{pending: r.frontier.ended, covers: true}
	r.result.Jobs = append(r.result.Jobs, j)
	for _, word := range j.Command {
		if err := r.spend(len(word)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) countPairs(waits job.Waits) error {
	r.pairs += len(waits.After) + len(waits.AfterAny)
	if r.pairs > job.MaxDependencies {
		return errors.New("the script's order makes too many pairs of jobs that wait for each other: split it")
	}
	return nil
}

func without(jobs, sorted []int) []int {
	if len(sorted) == 0 {
		return jobs
	}
	return slices.DeleteFunc(slices.Clone(jobs), func(i int) bool {
		_, found := slices.BinarySearch(sorted, i)
		return found
	})
}

// through gives the jobs to wait for in a group's place: its members, or one gate, so that M jobs after N cost M+N.
func (r *reader) through(g *group, needsSuccess bool) []int {
	const few = 4
	members := g.members()
	if len(members) <= few {
		return members
	}
	g.uses++
	if g.uses == 1 || g.uses*len(members) <= pairsBeforeGate {
		return members
	}
	if gate, made := g.gates[needsSuccess]; made {
		return []int{gate}
	}
	gate := Job{Line: r.line, Command: job.Words{"true"}, Name: "wait", FilesOnly: true, gate: true}
	if needsSuccess {
		gate.Waits.After = members
	} else {
		gate.Waits.AfterAny = members
	}
	if g.gates == nil {
		g.gates = map[bool]int{}
	}
	g.gates[needsSuccess] = len(r.result.Jobs)
	r.result.Jobs = append(r.result.Jobs, gate)
	return []int{g.gates[needsSuccess]}
}

// require makes all that follows depend on the success of the last command.
func (r *reader) require() {
	if r.status.covers {
		r.frontier = frontier{succeeded: r.status.pending}
	} else {
		r.frontier.succeeded = union(r.frontier.succeeded, r.status.pending)
	}
	r.status = status{}
}

// subshell reads commands in a copy of the shell.
func (r *reader) subshell(read func() error) (child, error) {
	parent := r.shell
	serial := r.serial
	r.shell = parent.fork()
	defer func() { r.shell = parent }()
	if err := r.untilExitSince(serial, read); err != nil {
		return child{}, err
	}
	c := child{from: parent.frontier, status: status{code: r.status.code}}
	if r.status.pending != parent.status.pending {
		c.status.pending = r.status.pending
	}
	if r.frontier.succeeded != c.from.succeeded {
		c.jobs = r.frontier.succeeded
		c.status.pending = union(c.status.pending, c.jobs)
	}
	if r.frontier.ended != c.from.ended {
		c.jobs = union(c.jobs, r.frontier.ended)
	}
	return c, nil
}

// join waits for children, and takes the status of the last.
func (r *reader) join(children ...child) {
	var jobs *group
	follows := false
	for _, c := range children {
		jobs = union(jobs, c.jobs)
		follows = follows || (c.jobs != nil && c.from == r.frontier)
		r.status = c.status
	}
	r.status.covers = follows && r.status.pending == jobs
	if !follows {
		jobs = union(jobs, r.frontier.ended)
	}
	r.frontier.ended = jobs
}

// freeOrder leaves only the order between file commands and other jobs, so that no rm or cp runs at the wrong time.
func (r *reader) freeOrder() error {
	all := r.result.Jobs
	filesBefore := make([]job.Waits, len(all))
	place := make([]int, len(all))
	var freed []Job
	r.pairs = 0
	for i, j := range all {
		r.line = j.Line
		if isFileCommand(j) {
			j.Waits = ancestors(all, i)
		} else {
			filesBefore[i] = nearestFileCommands(all, filesBefore, j.Waits)
			j.Waits = filesBefore[i]
		}
		if err := r.countPairs(j.Waits); err != nil {
			return err
		}
		if !j.gate {
			place[i] = len(freed)
			j.Waits = job.Waits{After: renumber(j.Waits.After, place), AfterAny: renumber(j.Waits.AfterAny, place)}
			freed = append(freed, j)
		}
	}
	r.result.Jobs = freed
	return nil
}

func isFileCommand(j Job) bool { return j.FilesOnly && !j.gate }

func renumber(jobs, place []int) (renumbered []int) {
	for _, i := range jobs {
		renumbered = append(renumbered, place[i])
	}
	return renumbered
}

func nearestFileCommands(all []Job, filesBefore []job.Waits, direct job.Waits) (waits job.Waits) {
	for _, i := range direct.After {
		if isFileCommand(all[i]) {
			waits.After = append(waits.After, i)
		}
	}
	for _, i := range direct.AfterAny {
		if isFileCommand(all[i]) {
			waits.AfterAny = append(waits.AfterAny, i)
		}
	}
	for _, i := range direct.After {
		waits.After = append(waits.After, filesBefore[i].After...)
		waits.AfterAny = append(waits.AfterAny, filesBefore[i].AfterAny...)
	}
	for _, i := range direct.AfterAny {
		waits.AfterAny = append(waits.AfterAny, filesBefore[i].After...)
		waits.AfterAny = append(waits.AfterAny, filesBefore[i].AfterAny...)
	}
	return tidy(waits)
}

// ancestors gives all that a job waits for, however indirectly, back to the file commands before it.
func ancestors(all []Job, of int) (waits job.Waits) {
	type edge struct {
		job          int
		needsSuccess bool
	}
	seen := map[edge]bool{}
	var visit func(edge)
	visit = func(e edge) {
		if seen[e] {
			return
		}
		seen[e] = true
		j := all[e.job]
		switch {
		case e.job == of || j.gate:
		case e.needsSuccess:
			waits.After = append(waits.After, e.job)
		default:
			waits.AfterAny = append(waits.AfterAny, e.job)
		}
		if e.job != of && isFileCommand(j) {
			return
		}
		for _, i := range j.Waits.After {
			visit(edge{i, e.needsSuccess})
		}
		for _, i := range j.Waits.AfterAny {
			visit(edge{i, false})
		}
	}
	visit(edge{of, true})
	return tidy(waits)
}

func tidy(waits job.Waits) job.Waits {
	waits.After = sortedSet(waits.After)
	waits.AfterAny = without(sortedSet(waits.AfterAny), waits.After)
	return waits
}
