package link

import (
	"fmt"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

// A Lack is a reason why a host cannot take a job.
type Lack string

// The lacks.
const (
	LacksFolder      Lack = "folder"
	LacksProgram          = Lack(job.NeedsProgram)
	LacksScript           = Lack(job.NeedsScript)
	LacksEnvironment      = Lack(job.NeedsEnvironment)
	LacksWorkTree    Lack = "work tree"
	LacksCode        Lack = "code"
)

// A Refusal says that a host answers, and lacks something that a job needs.
type Refusal struct {
	Host string
	Kind Lack
	// Reason follows the host's name, as in "has no folder /data".
	Reason string
	Cure   string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s %s: %s", r.Host, r.Reason, r.Cure) }

const anyCodeCure = "or give --any-code to run what is there"

// judge is nil if the jobs may go. It leaves out the host's name.
func (n Needs) judge(found inspected) *Refusal {
	dir := text.Clean(found.Login.Dir)
	switch {
	case !found.HasFolder:
		return &Refusal{Kind: LacksFolder, Reason: "has no folder " + dir, Cure: "make it there, or name another with --dir"}
	case found.Missing != nil:
		return refuseMissing(*found.Missing, dir)
	case found.GitError != "":
		return &Refusal{Kind: LacksWorkTree, Reason: "cannot tell its code (" + text.Clean(found.GitError) + ")", Cure: "mend that, " + anyCodeCure}
	case !found.Code.Known && n.asked.Flags.Snapshot:
		return &Refusal{Kind: LacksWorkTree, Reason: "has no git work tree in " + dir, Cure: "clone it there, or leave out --snapshot"}
	case !n.code.Known || (!found.Code.Known && n.dirGiven):
		return nil
	case !found.Code.Known:
		return &Refusal{Kind: LacksWorkTree, Reason: "has no git work tree in " + dir, Cure: "clone it there, " + anyCodeCure}
	}
	return refuseCode(n.code.Value, found.Code.Value, dir)
}

func refuseMissing(need job.Need, dir string) *Refusal {
	name := text.Shorten(text.Clean(need.Name), 200)
	switch need.Kind {
	case job.NeedsEnvironment:
		return &Refusal{Kind: LacksEnvironment, Reason: "has no environment " + name,
			Cure: "make it there, or deactivate it here and name a program there by its path"}
	case job.NeedsScript:
		return &Refusal{Kind: LacksScript, Reason: "has no " + name + " for a job in " + dir, Cure: "copy it there, or name another folder with --dir"}
	}
	return &Refusal{Kind: LacksProgram, Reason: fmt.Sprintf("has no program %q", name), Cure: "install it there, or give its path there"}
}

func refuseCode(ours, theirs job.Code, dir string) *Refusal {
	if ours == theirs {
		return nil
	}
	refusal := &Refusal{Kind: LacksCode, Cure: "commit, push and pull so that they agree, " + anyCodeCure}
	switch {
	case ours.Commit != theirs.Commit:
		refusal.Reason = fmt.Sprintf("has %s at commit %.12s, and here it is at %.12s", dir, text.Clean(theirs.Commit), ours.Commit)
	case theirs.Change == "":
		refusal.Reason = "has " + dir + " without your uncommitted changes"
	default:
		refusal.Reason = "has other uncommitted changes in " + dir
	}
	return refusal
}
