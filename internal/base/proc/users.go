package proc

import (
	"os/user"
	"strconv"
	"sync"
	"time"
)

type userLookup struct {
	name  string // set once done is closed
	done  chan struct{}
	begun time.Time
}

var userLookups sync.Map // by UID

// UserName is untrusted text. A directory server can be slow or hung, so it gives the number until the name has come.
// The wait counts from the first call for that UID, so it is not paid again.
func UserName(uid int, wait time.Duration) string {
	lookup := lookUpUser(uid)
	if !lookup.finished() {
		select {
		case <-lookup.done:
		case <-time.After(wait - time.Since(lookup.begun)):
		}
	}
	if lookup.finished() {
		return lookup.name
	}
	return strconv.Itoa(uid)
}

// lookUpUser asks once for each UID.
func lookUpUser(uid int) *userLookup {
	if earlier, found := userLookups.Load(uid); found {
		return earlier.(*userLookup)
	}
	lookup := &userLookup{name: strconv.Itoa(uid), done: make(chan struct{}), begun: time.Now()}
	if earlier, found := userLookups.LoadOrStore(uid, lookup); found {
		return earlier.(*userLookup)
	}
	go func() {
		defer close(lookup.done)
		account, err := user.LookupId(lookup.name)
		if err == nil {
			lookup.name = account.Username
		}
	}()
	return lookup
}

func (l *userLookup) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}
