// Package soonest chooses the machine on which a job would start first, from what each has said. It does no I/O.
package soonest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job/api"
)

// An Answer is what one host has said of a submission.
type Answer struct {
	Host string // empty for this machine
	api.Prospect
	// Err is why the host is passed over.
	Err error
}

func (a Answer) name() string { return cmp.Or(a.Host, "this machine") }

// A Choice is a host, and the reasons for it.
type Choice struct {
	Host string
	// Why compares the hosts that could take the jobs, and PassedOver has a sentence for each of the rest.
	Why        string
	PassedOver []string
}

// Choose takes the first among equals.
func Choose(answers []Answer, jobs int) (Choice, error) {
	var choice Choice
	var able []Answer
	for _, answer := range answers {
		if answer.Err != nil {
			choice.PassedOver = append(choice.PassedOver, fmt.Sprintf("passed over %s: %v", answer.name(), answer.Err))
			continue
		}
		able = append(able, answer)
	}
	if len(able) == 0 {
		return choice, errors.New("no host can take it\n" + strings.Join(choice.PassedOver, "\n"))
	}
	slices.SortStableFunc(able, compare)
	choice.Host = able[0].Host
	choice.Why = why(able, jobs)
	return choice, nil
}

// compare leaves it to the length of their queues where neither host has a start in sight.
func compare(a, b Answer) int {
	if order := cmp.Or(falseFirst(a.Paused, b.Paused), falseFirst(!a.Wait.Known, !b.Wait.Known)); order != 0 {
		return order
	}
	if !a.Wait.Known {
		return cmp.Compare(queuedPerGPU(a), queuedPerGPU(b))
	}
	return cmp.Or(cmp.Compare(a.Wait.Value, b.Wait.Value), falseFirst(a.Shares, b.Shares))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func queuedPerGPU(a Answer) float64 { return float64(a.Queued+1) / float64(max(a.GPUs, 1)) }

func why(ranked []Answer, jobs int) string {
	subject := "it"
	if jobs > 1 {
		subject = "the last job"
	}
	if jobs > api.MostEnquired {
		subject = fmt.Sprintf("job number %d", api.MostEnquired)
	}
	clauses := []string{fmt.Sprintf("chose %s, where %s would start %s", ranked[0].name(), subject, When(ranked[0].Prospect))}
	for _, other := range ranked[1:] {
		clauses = append(clauses, fmt.Sprintf("on %s %s", other.name(), When(other.Prospect)))
	}
	return strings.Join(clauses, "; ")
}

// When completes "it would start".
func When(p api.Prospect) string {
	switch {
	case p.Paused:
		return "once the queue is resumed"
	case !p.Wait.Known && p.Queued == 0:
		return "at no time that can be foreseen"
	case !p.Wait.Known:
		return "at no time that can be foreseen, behind " + text.Count(p.Queued, "queued job")
	case p.Wait.Value == 0 && p.Shares:
		return "now, beside another job"
	case p.Wait.Value == 0:
		return "now"
	case p.Guessed:
		return "in " + text.Duration(p.Wait.Value) + ", at a guess"
	}
	return "in about " + text.Duration(p.Wait.Value)
}

// Takes is how long like jobs have taken, as the median over the hosts on which some have run.
func Takes(answers []Answer) config.Maybe[time.Duration] {
	var known []time.Duration
	for _, answer := range answers {
		if answer.Takes.Known {
			known = append(known, answer.Takes.Value)
		}
	}
	if len(known) == 0 {
		return config.Maybe[time.Duration]{}
	}
	slices.Sort(known)
	return config.Known(known[len(known)/2])
}

// CouldLearn reports whether a host might answer otherwise, if it were told how long like jobs take.
// Untold, it would lose every job to the hosts that know them to be short.
func (a Answer) CouldLearn() bool { return a.Err == nil && !a.Takes.Known && a.Wait.Value > 0 }
