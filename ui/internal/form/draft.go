package form

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

const (
	commandField = iota
	memoryField
	gpusField
	utilField
	priorityField
	nameField
	flagsField
	hostField // only where there is a choice
)

// fieldFlags give the job flag behind a field, and what an empty field means.
var fieldFlags = [...]struct{ name, whenEmpty string }{
	memoryField:   {"mem", "whole"},
	gpusField:     {"gpus", "1"},
	utilField:     {"util", ""},
	priorityField: {"priority", "0"},
	nameField:     {"name", ""},
}

// fieldTexts spell a job as its fields do, where a default is empty.
func fieldTexts(spec job.Spec) []string {
	texts := []string{commandField: spec.Line(), nameField: spec.Name}
	if !spec.Memory.Whole() {
		texts[memoryField] = spec.Memory.String()
	}
	if spec.GPUs != 1 {
		texts[gpusField] = strconv.Itoa(spec.GPUs)
	}
	if spec.Util.Known {
		texts[utilField] = strconv.FormatFloat(spec.Util.Value, 'f', -1, 64)
	}
	if spec.Priority != 0 {
		texts[priorityField] = strconv.Itoa(spec.Priority)
	}
	return texts
}

// A draft is what the form holds, apart from the form, so that it can be checked off the loop.
type draft struct {
	api.Source
	line       string
	host       string
	newCommand bool
	options    map[string]string // the job flags that the user has changed
	err        error
}

func (f *jobForm) draft() draft {
	command := &f.Fields[commandField]
	d := draft{Source: f.source, line: command.Value(), newCommand: command.Changed() || len(f.source.Spec.Command) == 0}
	d.options, d.err = parseFlags(f.Fields[flagsField].Value())
	if d.err != nil {
		return d
	}
	d.host = f.typedHost()
	d.err = f.checkHost()
	for i := memoryField; i <= nameField; i++ {
		if field := &f.Fields[i]; field.Changed() {
			d.options[fieldFlags[i].name] = cmp.Or(strings.TrimSpace(field.Value()), fieldFlags[i].whenEmpty)
		}
	}
	return d
}

func (d draft) prepare(now time.Time) (spec job.Spec, remarks []string, err error) {
	if d.err != nil {
		return job.Spec{}, nil, d.err
	}
	spec = d.Spec
	if d.newCommand {
		if err := spec.SetLine(d.line, d.Context); err != nil {
			return job.Spec{}, nil, err
		}
	}
	if err := spec.SetAll(d.options, now); err != nil {
		return job.Spec{}, nil, err
	}
	return job.Prepare(spec, d.Context)
}

// parseFlags reads job flags as `add` takes them.
func parseFlags(typed string) (map[string]string, error) {
	var call job.Spec
	if err := call.SetLine("add "+typed, job.Context{}); err != nil {
		return nil, err
	}
	if call.Shell {
		return nil, fmt.Errorf("no shell reads the flags, so write %q without variables, patterns or pipes", typed)
	}
	options := map[string]string{}
	for words := call.Command[1:]; len(words) > 0; words = words[1:] {
		flag, value, hasValue := strings.Cut(words[0], "=")
		i := slices.IndexFunc(job.Options, func(o job.Option) bool { return "--"+o.Name == flag })
		switch {
		case i < 0 || flag == "--shell":
			return nil, fmt.Errorf("%s is not a flag that fits here: see `cotenant add --help`", flag)
		case hasValue:
		case job.Options[i].Switch:
			value = "true"
		case len(words) == 1:
			return nil, fmt.Errorf("%s needs a value", flag)
		default:
			words = words[1:]
			value = words[0]
		}
		option := job.Options[i]
		if earlier, given := options[option.Name]; given && option.Repeats {
			value = earlier + "\n" + value
		}
		options[option.Name] = value
	}
	return options, nil
}
