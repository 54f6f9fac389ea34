package job

// Code identifies the state of a git work tree.
type Code struct {
	Commit string `json:"commit"` // empty before the first commit
	// Change is a digest of the uncommitted change to tracked files, and empty when there is none.
	Change string `json:"change,omitzero"`
}
