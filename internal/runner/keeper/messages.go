package keeper

import (
	"encoding/json"
	"syscall"

	"cotenant/internal/base/proc"
)

// An assignment is the first thing that a shim tells its keeper.
type assignment struct {
	Plan   Plan
	Engine engine
	// Run is the value of the container's label.
	Run                     string
	Detached, Whole, Remove bool
}

// A message is each later thing.
type message struct {
	Client      proc.ID
	Signal      syscall.Signal
	ClientEnded bool
	// Left says that the shim returns to its script. Any other end of a shim is its death.
	Left bool
}

// An ending is a keeper's answer.
type ending struct {
	Name string
	// Status is engineFailure when it is Unknown.
	Status  int
	Unknown bool
	// Outlived is set if the container still ran when its client had gone.
	Outlived bool
	// StoppedEarly is the signal that came before there was a container to pass it to.
	StoppedEarly syscall.Signal
}

func readMessages(decoder *json.Decoder) <-chan message {
	messages := make(chan message)
	go func() {
		defer close(messages)
		for {
			var m message
			if decoder.Decode(&m) != nil {
				return
			}
			messages <- m
		}
	}()
	return messages
}
