package machine

import "fmt"

// A Reminder tells a user that an idle process of theirs keeps a job waiting. Its JSON is the ledger's, and its text is clean.
type Reminder struct {
	UID    int    `json:"uid"`
	PID    int    `json:"pid"`
	Name   string `json:"name"`
	GPU    string `json:"gpu"` // its label
	Waiter string `json:"waiter"`
}

func (r Reminder) String() string {
	return fmt.Sprintf("your %s (PID %d) is idle on GPU %s, and keeps %s waiting: end it if you no longer need it", r.Name, r.PID, r.GPU, r.Waiter)
}
