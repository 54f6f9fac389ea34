package api

import (
	"fmt"
	"time"
)

// Each route takes a POST of JSON, and answers with JSON or with a line of text that is an Error.
const (
	RouteList   = "/v1/list"
	RouteShow   = "/v1/show"
	RouteSource = "/v1/source"
	RouteSubmit = "/v1/submit"
	RouteChange = "/v1/change"
	RoutePause  = "/v1/pause"
	RouteWait   = "/v1/wait"
	RouteStatus = "/v1/status"
)

// BuildHeader names the client's binary. A daemon that is older answers 503, and runs that binary in its own place.
const BuildHeader = "Cotenant-Build"

// LargestRequest bounds a request's JSON.
const LargestRequest = 128 << 20

// An Error is the daemon's refusal of a request.
type Error struct {
	Message string
	Usage   bool // the request was wrong in itself, whatever the state of the queue
}

func (e *Error) Error() string { return e.Message }

// UsageErrorf makes an Error that blames the request.
func UsageErrorf(format string, args ...any) error {
	return &Error{Message: fmt.Sprintf(format, args...), Usage: true}
}

// Status is what the daemon says of itself.
type Status struct {
	PID     int       `json:"pid"`
	Version string    `json:"version"`
	Started time.Time `json:"started_at"`
	Paused  bool      `json:"paused"`
	Problem string    `json:"problem,omitzero"`
	// Goroutines and HeapBytes help to find a leak.
	Goroutines int    `json:"goroutines"`
	HeapBytes  uint64 `json:"heap_bytes"`
}

// Awaited names the jobs to wait for.
type Awaited struct {
	Targets Targets `json:"targets"`
	// Since is from the last Progress. It keeps a wait the same across a restart of the daemon.
	Since time.Time `json:"since,omitzero"`
	// Stalled is from the last Progress too. A change in it is answered at once.
	Stalled bool `json:"stalled,omitzero"`
	// OnlySince asks for Since at once. Without Since, a wait for all whose last answer is lost would be repeated as a wait for none.
	OnlySince bool `json:"only_since,omitzero"`
}

// Progress answers a wait when its jobs have ended, and now and then before that.
type Progress struct {
	Done  bool      `json:"done"`
	Since time.Time `json:"since,omitzero"`
	// Stalled says that nothing more will run until a held job is released.
	Stalled bool `json:"stalled,omitzero"`
	Ended   int  `json:"ended"`
	// Unsuccessful counts the jobs that ended otherwise than in success, and Examples has the first few.
	Unsuccessful int   `json:"unsuccessful"`
	Examples     []Job `json:"examples"`
	// Held counts the jobs that were not waited for.
	Held int `json:"held"`
}
