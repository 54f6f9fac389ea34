package link

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/worktree"
)

// A Placing is what the user has said of where a job runs.
type Placing struct {
	// Dir is the folder there, if it is not the one here. It is absolute, or begins with ~/ for the home there.
	Dir job.Path
	// AnyCode lets the work tree there differ from this one.
	AnyCode bool
}

// HasRelativeDir reports whether Dir is neither absolute nor in the home.
func (p Placing) HasRelativeDir() bool {
	return p.Dir != "" && !filepath.IsAbs(string(p.Dir)) && !strings.HasPrefix(string(p.Dir)+"/", "~/")
}

// Needs are what a host must have before it gets some jobs. They are worked out once, for any number of hosts.
type Needs struct {
	here  job.Context
	asked inspection
	// dirGiven is set if the user chose the folder, which then need not be a work tree.
	dirGiven bool
	code     config.Maybe[job.Code]
}

// NeedsOf looks at a submission that was prepared here, and at its folder.
func NeedsOf(ctx context.Context, submission job.Submission, placing Placing) (Needs, error) {
	needs := Needs{here: submission.Context, dirGiven: placing.Dir != ""}
	needs.asked = inspection{
		Dir:   cmp.Or(placing.Dir, submission.Context.Dir),
		Env:   findingPrograms(submission.Context.Env),
		Needs: submission.Needs(),
		Flags: submission.Specs[0].WithoutText(),
	}
	if placing.AnyCode {
		return needs, nil
	}
	code, err := worktree.Code(ctx, submission.Context.Dir)
	if err != nil {
		return needs, fmt.Errorf("%w; --any-code runs the job without comparing the code", err)
	}
	needs.code = code
	needs.asked.ReadCode = code.Known
	return needs, nil
}

// An inspection has none of the variables that could hold a secret, since it also goes to hosts that will not get the job.
type inspection struct {
	Dir      job.Path   `json:"dir"`
	Env      job.Words  `json:"env"`
	Needs    []job.Need `json:"needs"`
	ReadCode bool       `json:"read_code"`
	// Flags are there for an older cotenant to refuse, if it would ignore one.
	Flags job.Spec `json:"flags"`
}

type inspected struct {
	// Login is what a command gets there, in the folder that was asked for.
	Login     job.Context            `json:"login"`
	HasFolder bool                   `json:"has_folder"`
	Missing   *job.Need              `json:"missing"`
	Code      config.Maybe[job.Code] `json:"code"`
	GitError  string                 `json:"git_error"`
}

var inspect = Question[inspection, inspected]{Name: "inspect", Answer: answerInspection}

func answerInspection(ctx context.Context, _ config.Paths, asked inspection) (found inspected, err error) {
	found.Login, err = job.Here()
	if err != nil {
		return found, err
	}
	found.Login.Dir = InHome(asked.Dir)
	found.HasFolder = unix.Access(string(found.Login.Dir)+"/.", unix.X_OK) == nil
	if !found.HasFolder {
		return found, nil
	}
	arrived := found.Login
	arrived.Env, _ = mergeVariables(asked.Env, found.Login.Env)
	for _, need := range asked.Needs {
		if !need.MetIn(arrived) {
			found.Missing = &need
			return found, nil
		}
	}
	if asked.ReadCode || asked.Flags.Snapshot {
		found.Code, err = worktree.Code(ctx, found.Login.Dir)
	}
	if err != nil {
		found.GitError = err.Error()
	}
	return found, nil
}

// InHome puts this machine's home folder in the place of a ~ at the start of a path.
func InHome(dir job.Path) job.Path {
	if dir != "~" && !strings.HasPrefix(string(dir), "~/") {
		return dir
	}
	return job.Path(filepath.Join(os.Getenv("HOME"), string(dir[1:])))
}

// An Arrival is how jobs would find themselves on a host.
type Arrival struct {
	Context job.Context
	// Remarks are for the user to read, if the jobs do go there.
	Remarks []string
}

// Receive asks whether the host has what jobs need. If it has not, the error is a Refusal.
func (h *Host) Receive(ctx context.Context, needs Needs) (Arrival, error) {
	found, err := inspect.Ask(ctx, h, needs.asked)
	if err != nil {
		return Arrival{}, err
	}
	if refusal := needs.judge(found); refusal != nil {
		refusal.Host = cmp.Or(h.Name, "this machine")
		return Arrival{}, refusal
	}
	if !h.Remote() {
		here := needs.here
		here.Dir = found.Login.Dir
		here.Env = slices.Clone(here.Env).With("PWD", string(here.Dir))
		return Arrival{Context: here}, nil
	}
	env, overridden := mergeVariables(needs.here.Env, found.Login.Env)
	there := found.Login
	there.Env = env.With("PWD", string(there.Dir))
	there.Umask = needs.here.Umask
	return Arrival{Context: there, Remarks: remarkOnOverridden(overridden)}, nil
}
