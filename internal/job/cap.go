package job

import "cotenant/config"

// A Cap is the record of an attempt's cap on its GPU memory. It is zero if none was asked for.
type Cap struct {
	// Counter is the address by which a new daemon finds the count.
	Counter string `json:"counter,omitzero"`
	// Off says why the attempt is not capped after all.
	Off string `json:"off,omitzero"`
	// Shown is the size that it sees of each GPU, or 0 for the real one.
	Shown config.Bytes `json:"shown,omitzero"`
	// Refusals counts the calls that got the out-of-memory error, and Lapses the times that calls passed unanswered.
	Refusals int `json:"refusals,omitzero"`
	Lapses   int `json:"lapses,omitzero"`
}

// WantsCap goes by --cap, or else by the setting queue.cap.
func (s *Spec) WantsCap(byDefault bool) bool { return s.GPUs > 0 && s.Cap.Or(byDefault) }

// WhyNoCap says why no cap can be put on the job, or is "".
func (s *Spec) WhyNoCap() string {
	switch {
	case s.Cluster != "":
		return "it runs on Slurm, where no ledger answers its calls"
	case s.ContainerEngine() != "":
		return "it runs in a container, which the cap's library does not reach"
	case s.Memory.Whole():
		return "it has whole GPUs, and a cap needs --mem auto or a size"
	}
	return ""
}

// CapRemarks tell a user who gave --cap that it is in vain. They come after WithDefaultMemory.
func (s *Spec) CapRemarks() []string {
	why := s.WhyNoCap()
	if !s.WantsCap(false) || why == "" {
		return nil
	}
	return []string{"it will not be capped: " + why}
}
