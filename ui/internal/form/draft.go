package form

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/job/link"
)

const (
	commandField = iota
	memoryField
	gpusField
	utilField
	priorityField
	nameField
	flagsField
	// These are there only with a choice of hosts.
	hostField
	folderField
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
	placing    link.Placing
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
	d.err = f.placeDraft(&d)
	for i := memoryField; i <= nameField; i++ {
		if field := &f.Fields[i]; field.Changed() {
			d.options[fieldFlags[i].name] = cmp.Or(strings.TrimSpace(field.Value()), fieldFlags[i].whenEmpty)
		}
	}
	return d
}

// routed is whether the job's machine must first be asked for what it needs.
func (d draft) routed() bool { return d.host != "" || d.placing.Dir != "" }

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

var anyCodeOption = job.Option{Name: "any-code", Switch: true}

// parseFlags reads job flags as `add` takes them.
func parseFlags(typed string) (map[string]string, error) {
	var call job.Spec
	if err := call.SetLine("add "+typed, job.Context{}); err != nil {
		return nil, err
	}
	if call.Shell {
		return nil, fmt.Errorf("no shell reads the flags, so write %q without variables, patterns or pipes", typed)
	}
	known := append(slices.Clip(job.Options), anyCodeOption)
	options := map[string]string{}
	for words := call.Command[1:]; len(words) > 0; words = words[1:] {
		flag, value, hasValue := strings.Cut(words[0], "=")
		i := slices.IndexFunc(known, func(o job.Option) bool { return "--"+o.Name == flag })
		switch {
		case flag == "--dir":
			return nil, errors.New("--dir is the Folder field, which a new job has when the dashboard shows other machines")
		case i < 0 || flag == "--shell":
			return nil, fmt.Errorf("%s is not a flag that fits here: see `cotenant add --help`", flag)
		case hasValue:
		case known[i].Switch:
			value = "true"
		case len(words) == 1:
			return nil, fmt.Errorf("%s needs a value", flag)
		default:
			words = words[1:]
			value = words[0]
		}
		option := known[i]
		if earlier, given := options[option.Name]; given && option.Repeats {
			value = earlier + "\n" + value
		}
		options[option.Name] = value
	}
	return options, nil
}
