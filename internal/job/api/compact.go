package api

import (
	"encoding/gob"
	"errors"
	"io"
	"slices"
)

// Compact is the media type of a Listing in gob, which a client may ask RouteList for with Accept. It is kept beside JSON
// because a long listing crosses the socket four times faster. It turns empty lists into nil ones.
const Compact = "application/x-gob"

// The jobs go in batches, so that the client reads one while the daemon writes the next.
const compactBatch = 200

// WriteCompact encodes a listing.
func (l Listing) WriteCompact(w io.Writer) error {
	encoder := gob.NewEncoder(w)
	jobs := l.Jobs
	l.Jobs = nil
	err := errors.Join(encoder.Encode(l), encoder.Encode(len(jobs)))
	for batch := range slices.Chunk(jobs, compactBatch) {
		if err == nil {
			err = encoder.Encode(batch)
		}
	}
	return err
}

func (l *Listing) readCompact(r io.Reader) error {
	*l = Listing{}
	decoder := gob.NewDecoder(r)
	var count int
	if err := errors.Join(decoder.Decode(l), decoder.Decode(&count)); err != nil {
		return err
	}
	l.Jobs = make([]Job, count)
	// A batch is decoded in place, since its slice has the room.
	for batch := range slices.Chunk(l.Jobs, compactBatch) {
		if err := decoder.Decode(&batch); err != nil {
			return err
		}
	}
	return nil
}
