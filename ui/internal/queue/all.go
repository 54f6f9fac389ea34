package queue

import (
	"slices"

	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/ui/internal/widget"
)

// All are the user's queues, this machine's first.
type All []*Queue

// Here is this machine's.
func (all All) Here() *Queue { return all[0] }

// On gives a host's queue, or nil.
func (all All) On(host string) *Queue {
	i := slices.IndexFunc(all, func(q *Queue) bool { return q.Host == host })
	if i < 0 {
		return nil
	}
	return all[i]
}

// Refresh asks each for a listing, if one is due. None waits for another.
func (all All) Refresh() {
	for _, q := range all {
		q.Refresh()
	}
}

// Version changes whenever a listing comes.
func (all All) Version() (version int) {
	for _, q := range all {
		version += q.Version
	}
	return version
}

// Settling is whether any of them is.
func (all All) Settling() bool { return slices.ContainsFunc(all, (*Queue).Settling) }

// Current is whether all of them are.
func (all All) Current() bool {
	return !slices.ContainsFunc(all, func(q *Queue) bool { return !q.Current() })
}

// Paused gives those that are.
func (all All) Paused() (paused All) {
	for _, q := range all {
		if q.Listing.Paused {
			paused = append(paused, q)
		}
	}
	return paused
}

// Titles are their names for the user.
func (all All) Titles() (titles []string) {
	for _, q := range all {
		titles = append(titles, q.Title())
	}
	return titles
}

// Total has the counts and the expected end of the queues that are known.
func (all All) Total() api.Listing {
	total := api.Listing{Counts: map[job.State]int{}}
	for _, q := range all {
		if !q.Unknown() {
			total.AddCounts(q.Listing)
		}
	}
	return total
}

// TogglePause asks which queue is meant, if there are several.
func (all All) TogglePause() {
	if len(all) == 1 {
		all.Here().togglePause()
		return
	}
	question := widget.Question{
		Title:   "Pause",
		Text:    "Pause or resume which queue?",
		Choices: all.Titles(),
		Agreed:  func(choice int) { all[choice].togglePause() },
	}
	for i, q := range all {
		if q.Listing.Paused {
			question.Choices[i] += " (paused)"
		}
	}
	widget.Confirm(&all.Here().window.Stack, question)
}

// Troubles are what is wrong with their daemons.
func (all All) Troubles() (troubles []string) {
	for _, q := range all {
		trouble := q.trouble()
		if trouble != "" {
			troubles = append(troubles, trouble)
		}
	}
	return troubles
}
