// Package sweep turns a command with {placeholders}, and values for them, into the jobs of one submission.
package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/tabular"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// maxBytes bounds all the commands and values of one sweep together.
const maxBytes = 128 * config.MiB

var errTooLarge = fmt.Errorf("the sweep's commands and values come to more than %d MiB, which is the limit: put their data in files", maxBytes/config.MiB)

// A Request is a sweep as the user typed it.
type Request struct {
	Command []string
	// Flags maps the names of job flags to their text, which may hold placeholders too.
	Flags map[string]string
	// Params are each NAME=VALUES.
	Params []string
	// Table, when set, reads the table that must have these columns.
	Table func(columns ...string) (*tabular.Table, error)

	Limit   int
	Stagger time.Duration
}

// Expand makes a job of every combination of values. The remarks are for the user to read.
func Expand(r Request, c job.Context, now time.Time) (submission job.Submission, remarks []string, err error) {
	p, err := newPattern(r, c, now)
	if err != nil {
		return submission, nil, err
	}
	axes, remarks, err := r.axes(p.names)
	if err != nil {
		return submission, nil, err
	}
	total, err := countJobs(axes)
	if err != nil {
		return submission, nil, err
	}
	specs := make([]job.Spec, total)
	size := 0
	for n := range specs {
		params := combination(axes, n, total)
		spec, err := p.fill(params, now)
		if err != nil {
			return submission, nil, blame(err, axes, n, total)
		}
		spec, said, err := job.Prepare(spec, c)
		if err != nil {
			return submission, nil, blame(err, axes, n, total)
		}
		for _, remark := range said {
			if !slices.Contains(remarks, remark) {
				remarks = append(remarks, remark)
			}
		}
		specs[n] = spec
		size += sizeOf(spec)
		if size > int(maxBytes) {
			return submission, nil, errTooLarge
		}
	}
	if shared := sharedOutput(specs); shared != "" {
		remarks = append(remarks, fmt.Sprintf("several jobs write their log to %s: put {id} in --output to keep them apart", shared))
	}
	about := job.Sweep{
		Name:     cmp.Or(r.Flags["name"], strings.ReplaceAll(specs[0].Name, job.IDMark, "{id}")),
		Template: r.Command, Limit: r.Limit, Stagger: r.Stagger,
	}
	return job.Submission{Context: c, Specs: specs, Sweep: &about}, remarks, nil
}

// blame names the row and the values of the job that failed. Without a table, the first job's fault is likely everyone's.
func blame(err error, axes []axis, n, total int) error {
	rows := axes[0].rows
	if n == 0 && rows == nil {
		return err
	}
	params := combination(axes, n, total)
	pairs := make([]string, len(params))
	for i, param := range params {
		pairs[i] = param.Name + "=" + text.Shorten(param.Value, 60)
	}
	err = fmt.Errorf("with %s: %w", strings.Join(pairs, " "), err)
	if rows == nil {
		return err
	}
	jobsPerRow := total / len(rows)
	return rows[n/jobsPerRow].Errorf("%w", err)
}

func sizeOf(spec job.Spec) int {
	size := len(spec.Output)
	for _, word := range spec.Command {
		size += len(word) + 16
	}
	for _, param := range spec.Params {
		size += len(param.Name) + len(param.Value)
	}
	return size
}

func sharedOutput(specs []job.Spec) job.Path {
	seen := map[job.Path]bool{}
	for _, spec := range specs {
		if seen[spec.Output] {
			return spec.Output
		}
		seen[spec.Output] = spec.Output != "" && !strings.Contains(string(spec.Output), job.IDMark)
	}
	return ""
}

// A pattern is what the jobs of a sweep have in common.
type pattern struct {
	base    job.Spec
	command []template
	flags   map[string]template // only those with placeholders
	names   []string            // of the placeholders
}

func newPattern(r Request, c job.Context, now time.Time) (pattern, error) {
	p := pattern{base: job.NewSpec(), flags: map[string]template{}}
	seen := map[string]bool{}
	parse := func(s string) template {
		t := parseTemplate(s)
		for _, found := range t.placeholders {
			if !seen[found.name] {
				seen[found.name] = true
				p.names = append(p.names, found.name)
			}
		}
		return t
	}
	for _, word := range r.Command {
		p.command = append(p.command, parse(word))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Flags)) {
		t := parse(r.Flags[name])
		switch {
		case len(t.placeholders) == 0:
			if err := p.base.Set(name, t.literals[0], now); err != nil {
				return p, err
			}
		case name != "name" && name != "output" && slices.ContainsFunc(t.placeholders, func(h placeholder) bool { return h.name == idName }):
			return p, fmt.Errorf("--%s cannot hold {id}, which is known only in the command, --name and --output", name)
		default:
			p.flags[name] = t
		}
	}
	quoteForShells(p.command, p.base.Shell, c.Env)
	return p, nil
}

func (p pattern) fill(params []job.Param, now time.Time) (spec job.Spec, err error) {
	values := map[string]string{idName: job.IDMark}
	for _, param := range params {
		values[param.Name] = param.Value
	}
	spec = p.base
	spec.Params = params
	spec.Command = make(job.Words, len(p.command))
	for i, word := range p.command {
		spec.Command[i], err = word.fill(values)
		if err != nil {
			return spec, err
		}
	}
	flags := make(map[string]string, len(p.flags))
	for name, flag := range p.flags {
		flags[name], err = flag.fill(values)
		if err != nil {
			return spec, err
		}
	}
	err = spec.SetAll(flags, now)
	return spec, err
}
