package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/internal/job"
)

// options are the job flags that the user has changed.
func (f *form) options() (map[string]string, error) {
	options, err := parseFlags(f.fields[flagsField].value())
	if err != nil {
		return nil, err
	}
	for i := memoryField; i <= nameField; i++ {
		if field := &f.fields[i]; field.changed() {
			byDefault := [...]string{memoryField: "whole", gpusField: "1", priorityField: "0", nameField: ""}
			options[flagOf[i]] = cmp.Or(strings.TrimSpace(field.value()), byDefault[i])
		}
	}
	return options, nil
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
			value, words = words[1], words[1:]
		}
		options[job.Options[i].Name] = value
	}
	return options, nil
}

// A draft is what the form holds, apart from the form, so that it can be checked off the update loop.
type draft struct {
	spec    job.Spec
	context job.Context
	line    string // the command, if it was changed
	changed bool
	options map[string]string
	err     error
}

func (f *form) draft() draft {
	command := &f.fields[commandField]
	options, err := f.options()
	return draft{f.base, f.context, command.value(), command.changed() || len(f.base.Command) == 0, options, err}
}

func (d draft) prepare(now time.Time) (spec job.Spec, remarks []string, err error) {
	spec, err = d.spec, d.err
	if err == nil && d.changed {
		err = spec.SetLine(d.line, d.context)
	}
	if err == nil {
		err = spec.SetAll(d.options, now)
	}
	if err != nil {
		return spec, nil, err
	}
	return job.Prepare(spec, d.context)
}
