package ledger

// A Line lists a queue's waiting jobs for people to see. Planners go by its Candidates alone.
type Line struct {
	Jobs []Candidate `json:"jobs,omitzero"`
	// More counts the queue's other queued jobs.
	More int `json:"more,omitzero"`

	size int
}

const (
	mostInLine = 128
	mostMore   = 1_000_000
	// A line stays well within what an entry may grow by, whatever its names and GPUs.
	largestLine = compactAfter / 2
	// These are the most bytes of JSON that a job takes besides its name and GPUs, and that a byte of text takes.
	jobOverhead = 170
	escapedByte = 6
)

// NewLine returns an empty line, for a queue that is about to offer it so many jobs.
func NewLine(jobs int) Line { return Line{Jobs: make([]Candidate, 0, min(jobs, mostInLine))} }

// Add puts a job in, with only what a person is shown of it.
func (l *Line) Add(c Candidate) {
	name := boundText(c.Name)
	l.Jobs = append(l.Jobs, Candidate{Job: c.Job, Name: name, Since: c.Since, GPUs: c.GPUs, On: c.On, Memory: c.Memory, MemoryPercent: c.MemoryPercent})
	l.size += jobOverhead + escapedByte*len(name)
	for _, uuid := range c.On {
		l.size += len(uuid) + len(`"",`)
	}
}

// Full leaves room for the candidates.
func (l *Line) Full() bool { return len(l.Jobs) >= mostInLine-MostCandidates || l.size >= largestLine }

func (l *Line) bound() {
	l.Jobs = firstOf(l.Jobs, mostInLine)
	for i := range l.Jobs {
		l.Jobs[i].bound()
	}
	l.More = within(l.More, mostMore)
}
