package api

import (
	"encoding/gob"
	"errors"
	"io"
	"slices"
)

// Compact is the media type of a Listing in gob, which a client may ask RouteList for with Accept. It is kept beside JSON
// because a long listing crosses the socket many times faster. It turns empty lists into nil ones.
const Compact = "application/x-gob; jobs=rows"

// FirstCompact is what the first release asks for. It has whole Jobs where Compact has rows.
const FirstCompact = "application/x-gob"

// The jobs go in batches, so that the client reads one while the daemon writes the next.
const compactBatch = 200

// WriteCompact encodes a listing as Compact.
func (l Listing) WriteCompact(w io.Writer) error {
	rows := make([]row, 0, compactBatch)
	return l.writeBatches(w, func(batch []Job) any { return appendRows(rows, batch) })
}

// WriteFirstCompact encodes a listing as FirstCompact.
func (l Listing) WriteFirstCompact(w io.Writer) error {
	return l.writeBatches(w, func(batch []Job) any { return batch })
}

func (l Listing) writeBatches(w io.Writer, convert func([]Job) any) error {
	encoder := gob.NewEncoder(w)
	jobs := l.Jobs
	l.Jobs = nil
	err := errors.Join(encoder.Encode(l), encoder.Encode(len(jobs)))
	for batch := range slices.Chunk(jobs, compactBatch) {
		if err == nil {
			err = encoder.Encode(convert(batch))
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
	var rows []row
	for batch := range slices.Chunk(l.Jobs, compactBatch) {
		clear(rows) // gob leaves alone the fields that were zero
		if err := decoder.Decode(&rows); err != nil {
			return err
		}
		if len(rows) != len(batch) {
			return errors.New("the listing has another number of jobs than it says")
		}
		fillFromRows(batch, rows)
	}
	return nil
}
