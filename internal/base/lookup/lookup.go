// Package lookup asks what may be slow or hung, such as a directory server, and goes on without a late answer.
package lookup

import (
	"sync"
	"time"
)

// A Table keeps an answer for each key. The zero Table is ready, and is safe for concurrent use.
type Table[K comparable, V any] struct {
	answers sync.Map
}

type answer[V any] struct {
	value V // set once done is closed
	done  chan struct{}
	begun time.Time
}

// Get asks once for each key, and reports false until the answer has come.
// The wait counts from the first call for that key, so it is not paid again.
func (t *Table[K, V]) Get(key K, wait time.Duration, ask func(K) V) (value V, ok bool) {
	a := t.begin(key, ask)
	if !a.finished() {
		select {
		case <-a.done:
		case <-time.After(wait - time.Since(a.begun)):
		}
	}
	if !a.finished() {
		return value, false
	}
	return a.value, true
}

// Forget has the next Get ask again.
func (t *Table[K, V]) Forget(key K) { t.answers.Delete(key) }

func (t *Table[K, V]) begin(key K, ask func(K) V) *answer[V] {
	earlier, found := t.answers.Load(key)
	if found {
		return earlier.(*answer[V])
	}
	a := &answer[V]{done: make(chan struct{}), begun: time.Now()}
	earlier, found = t.answers.LoadOrStore(key, a)
	if found {
		return earlier.(*answer[V])
	}
	go func() {
		defer close(a.done)
		a.value = ask(key)
	}()
	return a
}

func (a *answer[V]) finished() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}
