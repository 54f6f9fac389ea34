package daemon

import (
	"log"

	"cotenant/config"
	"cotenant/internal/admit/learn"
	"cotenant/internal/job"
)

// lessons spares each plan from reading the book again for every job.
type lessons struct {
	book     learn.Book
	recalled map[string]config.Maybe[learn.Lesson]
	// unmeasured holds the kinds whose first job ended without having been seen on a GPU.
	unmeasured map[string]bool
}

func newLessons(paths config.Paths) *lessons {
	return &lessons{book: learn.NewBook(paths), recalled: map[string]config.Maybe[learn.Lesson]{}, unmeasured: map[string]bool{}}
}

func (l *lessons) recall(kind job.Kind) (learn.Lesson, bool) {
	lesson, cached := l.recalled[kind.Memory]
	if !cached {
		lesson.Value, lesson.Known = l.book.Recall(kind)
		l.recalled[kind.Memory] = lesson
	}
	return lesson.Get()
}

func (l *lessons) record(kind job.Kind, seen learn.Observation) {
	delete(l.recalled, kind.Memory)
	if err := l.book.Record(kind, seen); err != nil {
		log.Printf("record what job %d needed: %v", seen.JobID, err)
	}
}

// forget bounds the memory, and lets in what `run` has added to the book.
func (l *lessons) forget() {
	const mostUnmeasured = 1000
	clear(l.recalled)
	if len(l.unmeasured) > mostUnmeasured {
		clear(l.unmeasured)
	}
}
