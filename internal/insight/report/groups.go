package report

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// Up to this many jobs, only those that say exactly the same are folded. Beyond, numbers may differ.
const fewJobs = 8

// groupBy keeps the order in which keys first appear.
func groupBy[K comparable](jobs []Job, keyOf func(Job) K) [][]Job {
	var groups [][]Job
	places := map[K]int{}
	for _, j := range jobs {
		key := keyOf(j)
		place, seen := places[key]
		if !seen {
			place = len(groups)
			places[key] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], j)
	}
	return groups
}

// fold groups jobs by sweep or else by name. When that leaves too many groups, names may differ in their numbers.
func fold(jobs []Job, most int) [][]Job {
	groups := bySweepOrName(jobs, strings.TrimSpace)
	if len(groups) <= most {
		return groups
	}
	return bySweepOrName(jobs, withoutNumbers)
}

func bySweepOrName(jobs []Job, simplify func(name string) string) [][]Job {
	type key struct {
		sweep int
		name  string
	}
	return groupBy(jobs, func(j Job) key {
		if j.Sweep.Known {
			return key{sweep: j.Sweep.Value}
		}
		return key{name: simplify(j.Name)}
	})
}

// withoutNumbers leaves out that in which like messages differ.
func withoutNumbers(message string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) || r == '.' {
			return -1
		}
		return r
	}, message)
}

func largestFirst(groups [][]Job) [][]Job {
	slices.SortStableFunc(groups, func(a, b []Job) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func where(jobs []Job, keep func(Job) bool) []Job {
	var kept []Job
	for _, j := range jobs {
		if keep(j) {
			kept = append(kept, j)
		}
	}
	return kept
}

func firstOf[T any](items []T, most int) []T { return items[:min(len(items), most)] }

func ids(jobs []Job) []int {
	ids := make([]int, len(jobs))
	for i, j := range jobs {
		ids[i] = j.ID
	}
	return ids
}
