package script

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/job"
)

const (
	orExit = " || exit"
	// A job makes at most this many folders for the script. More get a job of their own.
	mostFolders = 32
	// After this many turns, a loop's jobs no longer make the folders that its earlier jobs make.
	rememberedTurns = 4
)

// A step is a piece of set-up, which each later job repeats before its command.
type step struct {
	text string
	// A change to a known folder has that in the place of text, so that several can be merged.
	dir string

	defines  string
	uses     []string
	exported bool
	entry    string // NAME=value, if it only exports a known value
	capture  *capture
	// runs is set if it runs a command, which may read any exported variable.
	runs bool
	// mkdir is the script's command, if it makes folders, and from is where it does.
	mkdir *syntax.CallExpr
	from  string
	// again replaces a redirection's text once a job has emptied its file.
	again string

	serial     int
	jobsBefore int
}

func isMkdir(s step) bool { return s.mkdir != nil }

// unmade reports whether a step makes folders, and no job has it yet.
func (r *reader) unmade(s step) bool { return isMkdir(s) && s.jobsBefore == len(r.result.Jobs) }

func (r *reader) addStep(s step) {
	r.serial++
	s.serial = r.serial
	s.jobsBefore = len(r.result.Jobs)
	if len(r.steps) == cap(r.steps) {
		r.steps = compact(r.steps)
	}
	r.steps = append(r.steps, s)
}

// compact drops the steps that later ones undo, so that a loop's jobs do not grow.
func compact(steps []step) []step {
	kept := make([]step, 0, 2*len(steps))
	overwritten := map[string]bool{} // before any text uses it
	unseen := map[string]bool{}      // and before any program could find it in its environment
	laterDir := -1
	for _, s := range slices.Backward(steps) {
		switch {
		case overwritten[s.defines] && (!s.exported || unseen[s.defines]):
			continue
		case s.dir != "" && laterDir >= 0:
			kept[laterDir].dir = joinDirs(s.dir, kept[laterDir].dir)
			continue
		case s.dir != "":
			laterDir = len(kept)
		case s.entry == "":
			laterDir = -1
		}
		if s.runs {
			clear(unseen)
		}
		if s.defines != "" {
			overwritten[s.defines] = true
			unseen[s.defines] = true
		}
		for _, name := range s.uses {
			delete(overwritten, name)
		}
		kept = append(kept, s)
	}
	slices.Reverse(kept)
	return kept
}

func joinDirs(from, to string) string {
	if filepath.IsAbs(to) {
		return filepath.Clean(to)
	}
	return filepath.Join(from, to)
}

// stepsFor gives the set-up of the next job, whose command uses these late variables.
func (r *reader) stepsFor(uses []string) (steps []step, err error) {
	r.steps = compact(r.steps)
	needed := slices.Clone(uses)
	for _, s := range slices.Backward(r.steps) {
		if s.dir == "." || (s.defines != "" && !s.exported && !slices.Contains(needed, s.defines)) {
			continue
		}
		needed = slices.DeleteFunc(needed, func(name string) bool { return name == s.defines })
		needed = append(needed, s.uses...)
		if err := r.useCapture(s.capture); err != nil {
			return nil, err
		}
		switch {
		case strings.HasPrefix(s.dir, "-"):
			s.text = "cd " + quote("./"+s.dir) + orExit
		case s.dir != "":
			s.text = "cd " + quote(s.dir) + orExit
		case s.again != "" && s.jobsBefore < len(r.result.Jobs):
			s.text = s.again
		}
		steps = append(steps, s)
	}
	slices.Reverse(steps)
	return steps, nil
}

func (r *reader) useCapture(c *capture) error {
	if c == nil {
		return nil
	}
	if c.used || (!c.harmless && c.jobsBefore < len(r.result.Jobs)) {
		return fmt.Errorf("$%s is worked out once, on line %d, and only the next job can do that: "+
			"export it from the shell that runs `cotenant add`, or write its $(…) in each command", c.name, c.line)
	}
	c.used = true
	return nil
}

func (r *reader) mkdir(call *syntax.CallExpr, fields []field) error {
	n := needs{reader: r}
	text := n.spellFields(fields) + orExit
	if n.err != nil {
		return n.err
	}
	s := step{text: n.before(text), uses: n.late, mkdir: call, from: r.dir}
	if n.changes {
		s.capture = &capture{name: "(…) in mkdir", line: r.line, jobsBefore: len(r.result.Jobs)}
	}
	r.status = status{}
	r.forgetFolders(call)
	folders := 0
	for _, other := range r.steps {
		if other.text == s.text && other.from == s.from && len(s.uses) == 0 && r.dir != "" {
			return nil
		}
		if isMkdir(other) {
			folders++
		}
	}
	r.addStep(s)
	if folders >= mostFolders && !r.probing {
		return r.makeFolders()
	}
	return nil
}

// makeFolders gives the script's mkdir commands a job of their own.
func (r *reader) makeFolders() error {
	before := r.status
	c := command{needs: needs{reader: r}, text: "true", argv: job.Words{"mkdir"}}
	if err := r.emit(&c); err != nil {
		return err
	}
	r.require()
	r.status = before
	r.status.covers = false
	return nil
}

// forgetFolders keeps a long loop's jobs from making the folders of all its earlier turns.
func (r *reader) forgetFolders(call *syntax.CallExpr) {
	r.mkdirRuns[call]++
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool {
		// A late folder's variable has been set anew.
		return s.mkdir == call && !r.unmade(s) && (r.mkdirRuns[call] > rememberedTurns || len(s.uses) > 0)
	})
}

func (r *reader) cd(args []field) error {
	values, err := r.known(args)
	if errors.Is(err, errLate) || slices.Contains(values, "-P") {
		r.dir = ""
		return r.setUp(append([]field{{text: "cd"}}, args...), orExit)
	}
	if err != nil {
		return err
	}
	values = slices.DeleteFunc(values, func(arg string) bool { return arg == "--" || arg == "-L" })
	switch {
	case len(values) > 1:
		return errors.New("cd takes one folder: put its name in quotes")
	case len(values) == 0:
		return r.changeDir(r.lookup("HOME").Str)
	case values[0] == "-":
		return r.returnTo(r.variables["OLDPWD"].Str)
	}
	return r.changeDir(values[0])
}

func (r *reader) changeDir(to string) error {
	r.status = status{}
	r.variables["OLDPWD"] = stringVariable(r.dir)
	if r.dir != "" || filepath.IsAbs(to) {
		r.dir = joinDirs(r.dir, to)
	}
	if r.filesAreKnown() && !slices.ContainsFunc(r.steps, isMkdir) {
		if info, err := os.Stat(r.dir); err != nil || !info.IsDir() {
			return fmt.Errorf("there is no folder %s: add the script from the folder that it is meant to start in", r.dir)
		}
	}
	r.addStep(step{dir: filepath.Clean(to)})
	return nil
}

// returnTo goes back by a relative path, which under --snapshot stays in the copy.
func (r *reader) returnTo(dir string) error {
	if dir == "" {
		return errors.New("the folder to go back to is not known: name it, or put the cd and its commands in ( )")
	}
	if relative, err := filepath.Rel(r.dir, dir); err == nil {
		dir = relative
	}
	return r.changeDir(dir)
}

// setUp leaves a command to every later job.
func (r *reader) setUp(fields []field, suffix string) error {
	n := needs{reader: r}
	return r.addSetUp(&n, n.spellFields(fields)+suffix)
}

func (r *reader) addSetUp(n *needs, text string) error {
	if r.forgiven {
		text = strings.TrimSuffix(text, orExit)
	}
	r.addStep(step{text: n.before(text), uses: n.late, runs: true})
	r.status = status{}
	return n.err
}
