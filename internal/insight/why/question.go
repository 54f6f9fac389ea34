// Package why answers the question why a job waits or is slow, and what is or was wrong with the GPUs.
package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
)

// A Question is about the whole machine, unless GPUs, PID or Job narrow it.
type Question struct {
	Paths    config.Paths
	Settings config.Settings
	Asked    time.Time
	// At is a moment in the past, or zero for now.
	At   time.Time
	GPUs []string // labels, or the starts of UUIDs
	PID  int
	// Job has only its ID when there is no daemon to ask. A running one is still found, by its claim.
	Job config.Maybe[api.Job]
}

// Answer reads the history or, for the present, watches the GPUs for two seconds.
func (q Question) Answer() (Answer, error) {
	if !q.At.IsZero() {
		return q.atMoment()
	}
	if !q.jobDescribed() {
		return q.now()
	}
	j := q.Job.Value
	a, err := q.aboutJob(j)
	a.Job = describeJob(j, q.Asked)
	a.Standing = j.Standing(q.Asked)
	return a, err
}

func (q Question) aboutJob(j api.Job) (Answer, error) {
	switch {
	case j.State.Ended():
		return q.whileItRan()
	case j.State == job.Held || j.Cluster != "":
		return newAnswer(q.Asked), nil
	}
	return q.now()
}

func (q Question) jobDescribed() bool { return q.Job.Value.State != "" }

// aboutWork is false for a question about GPUs, whoever is on them.
func (q Question) aboutWork() bool { return q.Job.Known || q.PID != 0 }

func (q Question) scope() string {
	if len(q.GPUs) > 0 {
		return "GPU " + text.List(q.GPUs)
	}
	return "a GPU"
}

// An UnknownGPUError is a question about a GPU that the machine does not have.
type UnknownGPUError struct {
	Name   string
	Labels []string
}

func (e UnknownGPUError) Error() string {
	return fmt.Sprintf("there is no GPU %s: this machine has %s", e.Name, text.List(e.Labels))
}

// A namedGPU is a card or a MIG slice by its two names.
type namedGPU struct{ label, uuid string }

func (g namedGPU) goesBy(name string) bool {
	return g.label == name || strings.HasPrefix(strings.ToUpper(g.uuid), strings.ToUpper(name))
}

// chosenOf gives the labels of the GPUs that the question names, or of all when it names none. A card brings its slices.
func (q Question) chosenOf(all []namedGPU) ([]string, error) {
	var labels []string
	for _, gpu := range all {
		labels = append(labels, gpu.label)
	}
	if len(q.GPUs) == 0 || len(all) == 0 {
		return labels, nil
	}
	var chosen []string
	for _, name := range q.GPUs {
		i := slices.IndexFunc(all, func(gpu namedGPU) bool { return gpu.goesBy(name) })
		if i < 0 {
			return nil, UnknownGPUError{name, labels}
		}
		for _, label := range labels {
			if label == labels[i] || strings.HasPrefix(label, labels[i]+":") {
				chosen = append(chosen, label)
			}
		}
	}
	return chosen, nil
}
