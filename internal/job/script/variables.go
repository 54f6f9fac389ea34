package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"cotenant/internal/base/text"
)

const visibleDevices = "CUDA_VISIBLE_DEVICES"

type variable struct {
	expand.Variable
	late    bool
	integer bool
}

var (
	// Each job gets these from the queue.
	jobVariables = []string{
		visibleDevices, "COTENANT_JOB_ID", "COTENANT_ATTEMPT", "COTENANT_PORT", "COTENANT_GPU_UUIDS", "COTENANT_MEMORY_BYTES",
	}
	// Bash sets these, the same in every job.
	shellVariables = []string{"HOSTNAME", "UID", "EUID", "OSTYPE", "BASH", "BASH_VERSION", "BASH_VERSINFO", "MASTER_PORT"}
	// Bash sets these, and no two jobs would agree on them.
	changingVariables = []string{"$", "RANDOM", "SRANDOM", "SECONDS", "EPOCHSECONDS", "EPOCHREALTIME", "BASHPID", "PPID"}
	// These describe the script's own shell, which no job has.
	unavailableVariables = []string{"?", "-", "_", "PIPESTATUS", "BASH_REMATCH", "FUNCNAME", "OLDPWD"}
)

func stringVariable(value string) variable {
	return variable{Variable: expand.Variable{Set: true, Kind: expand.String, Str: value}}
}

func listVariable(values []string) variable {
	if values == nil {
		values = []string{}
	}
	return variable{Variable: expand.Variable{Set: true, Kind: expand.Indexed, List: values}}
}

func (r *reader) lookup(name string) variable {
	if v, touched := r.variables[name]; touched {
		return v
	}
	if v, special := r.special(name); special {
		return v
	}
	v := variable{Variable: r.inherited.Get(name)}
	switch {
	case slices.Contains(jobVariables, name):
		return variable{Variable: expand.Variable{Exported: v.Exported}, late: true}
	case slices.Contains(changingVariables, name), slices.Contains(unavailableVariables, name):
		v.late = true
	case slices.Contains(shellVariables, name):
		v.late = !v.IsSet()
	case strings.HasPrefix(name, "SLURM_"):
		v.late = r.OnCluster
	case r.activated:
		v.late = isSetByActivation(name)
	}
	return v
}

func isSetByActivation(name string) bool {
	paths := []string{"PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "MANPATH", "PYTHONPATH", "PKG_CONFIG_PATH", "CUDA_HOME", "CUDA_PATH"}
	return slices.Contains(paths, name) || text.HasAnyPrefix(name, "CONDA", "MAMBA", "VIRTUAL_ENV")
}

func (r *reader) special(name string) (variable, bool) {
	switch name {
	case "0":
		return stringVariable(r.Name), true
	case "BASH_SOURCE":
		return listVariable([]string{r.Name}), true
	case "@", "*":
		return listVariable(r.args), true
	case "#":
		return stringVariable(strconv.Itoa(len(r.args))), true
	case "!":
		return stringVariable(r.lastPID), true
	case "?":
		return stringVariable(strconv.Itoa(r.status.code)), r.status.pending == nil
	case "PWD":
		return stringVariable(r.dir), true
	case "IFS":
		return stringVariable(" \t\n"), true
	}
	if name == "" || name[0] < '1' || name[0] > '9' {
		return variable{}, false
	}
	if n, _ := strconv.Atoi(name); n >= 1 && n <= len(r.args) {
		return stringVariable(r.args[n-1]), true
	}
	return variable{}, true
}

// environment shows the variables to the shell library.
type environment struct{ r *reader }

func (e environment) Get(name string) expand.Variable {
	v := e.r.lookup(name)
	// In a job's arguments, the GPUs are those that it is given.
	if v.late || (name == visibleDevices && v.Exported && !e.r.expansion.eager) {
		e.r.expansion.late = true
	}
	return v.Variable
}

func (e environment) Each(func(string, expand.Variable) bool) { e.r.expansion.late = true }

func (e environment) Set(name string, value expand.Variable) error {
	e.r.expansion.assigned = true
	if e.r.expansion.late {
		return errLate
	}
	v := e.r.lookup(name)
	value.Exported = v.Exported
	v.Variable = value
	return e.r.store(name, v)
}

func (r *reader) setString(name, value string) error {
	v := r.lookup(name)
	next := stringVariable(value)
	next.Exported = v.Exported
	next.integer = v.integer
	return r.store(name, next)
}

// store sets a variable to a known value, or unsets it.
func (r *reader) store(name string, v variable) error {
	old := r.lookup(name)
	switch {
	case old.ReadOnly:
		return fmt.Errorf("%s is read-only, so bash would not change it: remove one of the two", name)
	case name == "IFS" && strings.Trim(v.Str, " \t\n") != "":
		return errors.New("IFS cannot be changed for the whole script: set it for one command, as in `IFS=, read -r a b <<< \"$pair\"`")
	case len(v.Str) > int(MaxBytes):
		return fmt.Errorf("$%s is longer than %s: put its data in a file", name, MaxBytes)
	}
	v.late = false
	v.Exported = v.Exported || (v.IsSet() && r.options["allexport"])
	r.variables[name] = v
	switch {
	case name == visibleDevices:
	case v.Exported && v.IsSet() && v.Kind == expand.String:
		r.addStep(step{text: "export " + name + "=" + quote(v.Str), defines: name, exported: true, entry: name + "=" + v.Str})
	case old.Exported:
		r.addStep(step{text: "unset " + name, defines: name, exported: true})
	}
	return r.spend(len(v.Str) - len(old.Str))
}

func (r *reader) restore(hidden map[string]variable) error {
	for _, name := range slices.Sorted(maps.Keys(hidden)) {
		v := hidden[name]
		if v.late {
			delete(r.variables, name)
			continue
		}
		if local := r.variables[name]; local.ReadOnly {
			local.ReadOnly = false
			r.variables[name] = local
		}
		if err := r.store(name, v); err != nil {
			return err
		}
	}
	return nil
}

type attributes struct{ local, exported, readOnly, integer, indexed, associative bool }

func (r *reader) declare(clause *syntax.DeclClause) error {
	word := clause.Variant.Value
	a := attributes{exported: word == "export", readOnly: word == "readonly"}
	a.local = !a.exported && !a.readOnly && len(r.locals) > 0
	for _, arg := range clause.Args {
		if arg.Name != nil {
			if err := r.declareOne(arg, a); err != nil {
				return err
			}
			continue
		}
		flags, isFlags := strings.CutPrefix(arg.Value.Lit(), "-")
		if !isFlags || strings.Trim(flags, "aAgirx") != "" || word == "nameref" {
			return fmt.Errorf("`%s %s` cannot be followed without running it: write NAME=VALUE, or %s", word, r.print(arg.Value), wholeCure)
		}
		a.local = a.local && !strings.Contains(flags, "g")
		a.exported = a.exported || strings.Contains(flags, "x")
		a.readOnly = a.readOnly || strings.Contains(flags, "r")
		a.integer = a.integer || strings.Contains(flags, "i")
		a.indexed = a.indexed || strings.Contains(flags, "a")
		a.associative = a.associative || strings.Contains(flags, "A")
	}
	r.status = status{}
	return nil
}

func (r *reader) declareOne(assign *syntax.Assign, a attributes) error {
	name := assign.Name.Value
	v := r.lookup(name)
	if a.local {
		hidden := r.locals[len(r.locals)-1]
		if _, again := hidden[name]; !again {
			if _, touched := r.variables[name]; touched && v.late {
				return fmt.Errorf("the local %s hides a value that only a job can tell: give it another name", name)
			}
			hidden[name] = v
			v = variable{Variable: expand.Variable{Exported: v.Exported}}
		}
	}
	v.Exported = v.Exported || a.exported
	v.integer = v.integer || a.integer
	if a.associative && v.Kind != expand.Associative {
		v.Variable = expand.Variable{Set: true, Kind: expand.Associative, Map: map[string]string{}}
	}
	if a.indexed && !v.IsSet() {
		v.Variable = listVariable(nil).Variable
	}
	if assign.Naked && name == visibleDevices && v.late {
		return nil
	}
	next, err := r.assigned(v, assign)
	if errors.Is(err, errLate) {
		return r.assignLate(assign, v)
	}
	if err != nil {
		return err
	}
	next.ReadOnly = a.readOnly
	return r.store(name, next)
}

// assigned gives a variable as an assignment leaves it.
func (r *reader) assigned(v variable, assign *syntax.Assign) (variable, error) {
	switch {
	case v.late && (assign.Naked || assign.Append || assign.Index != nil):
		return v, errLate
	case assign.Naked:
		return v, nil
	case assign.Array != nil:
		return r.assignedArray(v, assign)
	}
	value, err := r.assignedValue(v, assign)
	if err != nil {
		return v, err
	}
	if assign.Index != nil || v.Kind == expand.Indexed || v.Kind == expand.Associative {
		if assign.Append {
			return v, errors.New("+= on one element of an array cannot be read: write NAME+=(VALUE), or the whole value")
		}
		return r.withElement(v, assign.Index, value)
	}
	if assign.Append && !v.integer {
		value = v.Str + value
	}
	v.Set = true
	v.Kind = expand.String
	v.Str = value
	return v, nil
}

func (r *reader) assignedValue(v variable, assign *syntax.Assign) (string, error) {
	if !v.integer || assign.Value == nil {
		return r.knownText(expand.AssignValue, assign.Value)
	}
	n, err := r.arithmetic(assign.Value)
	if assign.Append {
		old, _ := strconv.Atoi(v.Str)
		n += old
	}
	return strconv.Itoa(n), err
}

func (r *reader) assignedArray(v variable, assign *syntax.Assign) (variable, error) {
	switch {
	case assign.Append:
		v = asArray(v)
	case v.Kind == expand.Associative:
		v.Map = map[string]string{}
	default:
		v.Variable = listVariable(nil).Variable
	}
	for _, element := range assign.Array.Elems {
		if element.Index != nil {
			value, err := r.knownText(expand.AssignValue, element.Value)
			if err == nil {
				v, err = r.withElement(v, element.Index, value)
			}
			if err != nil {
				return v, err
			}
			continue
		}
		if v.Kind == expand.Associative {
			return v, errors.New("write each element of an associative array as [KEY]=VALUE")
		}
		values, err := r.knownFields(element.Value)
		if err != nil {
			return v, err
		}
		for _, value := range values {
			v = withIndex(v, nextIndex(v), value)
			if err := r.spend(len(value) + 1); err != nil {
				return v, err
			}
		}
	}
	return v, nil
}

func asArray(v variable) variable {
	switch {
	case v.Kind == expand.Indexed || v.Kind == expand.Associative:
		return v
	case v.IsSet():
		return listVariable([]string{v.Str})
	}
	return listVariable(nil)
}

func (r *reader) withElement(v variable, index syntax.ArithmExpr, value string) (variable, error) {
	if err := r.spend(len(value) + 1); err != nil {
		return v, err
	}
	if v.Kind == expand.Associative {
		word, isWord := index.(*syntax.Word)
		if !isWord {
			return v, errors.New("put this key of an associative array in quotes")
		}
		key, err := r.knownText(expand.Literal, word)
		v.Map = maps.Clone(v.Map)
		v.Map[key] = value
		return v, err
	}
	v = asArray(v)
	i, err := r.arithmetic(index)
	if i < 0 {
		i += nextIndex(v)
	}
	if i < 0 {
		return v, errors.New("the index is before the start of the array: mend it")
	}
	return withIndex(v, i, value), err
}

func nextIndex(v variable) int {
	if len(v.Indexes) > 0 {
		return v.Indexes[len(v.Indexes)-1] + 1
	}
	return len(v.List)
}

// withIndex sets an element. It appends in place, and copies the array for any other change.
func withIndex(v variable, i int, value string) variable {
	if v.Indexes == nil && i == len(v.List) {
		v.List = append(v.List, value)
		return v
	}
	if v.Indexes == nil {
		v.Indexes = make([]int, len(v.List))
		for k := range v.Indexes {
			v.Indexes[k] = k
		}
	}
	place, found := slices.BinarySearch(v.Indexes, i)
	if place < len(v.List) {
		v.List = slices.Clone(v.List)
		v.Indexes = slices.Clone(v.Indexes)
	}
	if found {
		v.List[place] = value
		return v
	}
	v.List = slices.Insert(v.List, place, value)
	v.Indexes = slices.Insert(v.Indexes, place, i)
	return v
}

// A capture is a late value that would differ if it were worked out twice, such as that of $(mktemp).
type capture struct {
	name       string
	line       int
	jobsBefore int
	used       bool
	harmless   bool // nothing is lost if it never runs, or runs later
}

// assignLate leaves an assignment to the jobs that use its variable.
func (r *reader) assignLate(assign *syntax.Assign, v variable) error {
	name := assign.Name.Value
	if name == visibleDevices {
		r.variables[name] = variable{Variable: expand.Variable{Exported: v.Exported}, late: true}
		// A default for the job's own value is never used.
		if strings.Contains(r.print(assign), "${"+visibleDevices+":-") {
			return nil
		}
		return r.checkLateGPUs()
	}
	if v.integer || v.Kind == expand.Associative || name == "IFS" {
		return errLate
	}
	n := needs{reader: r}
	if assign.Naked || assign.Append || assign.Index != nil {
		n.variable(name)
	}
	n.walk(assign)
	if n.err != nil {
		return n.err
	}
	v.Exported = v.Exported || r.options["allexport"]
	s := step{text: r.print(assign), defines: name, uses: n.late, exported: v.Exported, runs: n.substitutes}
	switch {
	case v.Exported:
		s.text = "export " + s.text
	case assign.Naked:
		return nil
	case r.options["errexit"]:
		s.text += orExit
	}
	s.text = n.before(s.text)
	if n.changes {
		s.capture = &capture{name: name, line: r.line, jobsBefore: len(r.result.Jobs), harmless: !n.acts}
		r.captures = append(r.captures, s.capture)
	}
	r.addStep(s)
	r.variables[name] = variable{Variable: expand.Variable{Exported: v.Exported}, late: true}
	return r.spend(len(s.text))
}

func (r *reader) checkLateGPUs() error {
	if r.AnyGPU {
		return nil
	}
	return errors.New(visibleDevices + " is not known without running something: remove it, since the queue picks the GPU, or give --any-gpu")
}
