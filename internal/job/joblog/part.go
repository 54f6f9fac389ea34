package joblog

import (
	"context"

	"cotenant/config"
)

const largestPart = 4 << 20

// A PartQuery asks for a log from an offset in the job's output, or for its last lines.
type PartQuery struct {
	Path   []byte            `json:"path"` // which need not be UTF-8
	Offset int64             `json:"offset"`
	Tail   config.Maybe[int] `json:"tail"`
}

// A Part is some of a log, for a reader on another machine. Asking for one again loses nothing, and repeats nothing.
type Part struct {
	Output []byte `json:"output"`
	// Next is the offset of the next part, and End that of the log's end.
	Next int64 `json:"next"`
	End  int64 `json:"end"`
}

// ReadPart gives at most a few MiB.
func ReadPart(query PartQuery) (Part, error) {
	v, err := openView(string(query.Path), query.Offset)
	if err != nil {
		return Part{}, err
	}
	defer v.close()
	from, err := v.startOfTail(query.Tail)
	if err != nil {
		return Part{}, err
	}
	to, next := v.partEnd(from + largestPart)
	part := Part{Output: make([]byte, to-from), Next: next, End: v.end}
	_, err = v.ReadAt(part.Output, from)
	return part, err
}

// partEnd gives the first place in the view, from one on, that has an offset in the job's output. The line for a gap has none.
func (v *view) partEnd(from int64) (place, offset int64) {
	for _, p := range v.pieces {
		if p.offset != notTheJobs && from <= p.start+p.Size() {
			place = max(from, p.start)
			return place, p.offset + place - p.start
		}
	}
	return v.size, v.end
}

// printParts stops at the end that it first hears of, since a job may write faster than its log can be fetched.
func (p *printer) printParts(ctx context.Context, query PartQuery) (next int64, err error) {
	end := int64(-1)
	for {
		part, err := p.fetch(ctx, query)
		if err != nil {
			return 0, err
		}
		if _, err := p.Write(part.Output); err != nil {
			return 0, err
		}
		if end < 0 {
			end = part.End
		}
		if part.Next >= end || part.Next <= query.Offset {
			return part.Next, nil
		}
		query = PartQuery{Path: query.Path, Offset: part.Next}
	}
}
