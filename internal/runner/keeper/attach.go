package keeper

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
	"cotenant/internal/job/container"
	"cotenant/internal/job/instance"
)

const shimsPrefix = "cotenant-shims-"

// An Attachment is how a job is started, so that its containers are a part of it.
type Attachment struct {
	Argv, Env job.Words
	// Notes are about the calls that will get round it.
	Notes []string
	// Doubt is set if one of those could hide a failure.
	Doubt string
}

// Attach routes a job's calls to container engines through shims. It changes nothing for a job that mentions no engine.
// Its error is for a job that would end at once, and leave its work to a container that nothing follows.
func Attach(argv job.Words, c job.Context, plan Plan) (Attachment, error) {
	read := c.ScriptReader()
	mentioned := job.MentionedEngines(argv, read)
	if mentioned == nil {
		return Attachment{Argv: argv, Env: c.Env}, nil
	}
	review := job.Spec{Command: argv, GPUs: len(plan.GPUs)}.ReviewContainers(c, read)
	if review.Refusal != nil {
		return Attachment{}, review.Refusal
	}
	env := plan.passToCleaners(review.Cleaners, c)
	// A shim for a program that is missing would mislead a script that looks for it.
	programs := slices.DeleteFunc(mentioned, func(program string) bool { return !filepath.IsAbs(c.Which(program)) })
	shims, err := makeShims(plan.Set, programs)
	// Without them, as on a full disk, a script's containers run as typed.
	if err == nil {
		env = env.With("PATH", shims+":"+c.Getenv("PATH"))
	}
	call, isCall := container.Parse(argv)
	if isCall && (call.Starts() || call.HidesFailure()) && (strings.Contains(argv[0], "/") || slices.Contains(programs, argv[0])) {
		argv = slices.Concat(job.Words{"/proc/self/exe", shimVerb}, argv)
	}
	return Attachment{argv, plan.writeTo(env), review.Notes, review.Doubt}, nil
}

// passToCleaners gives the whole job the variables that a shim would have given to these calls.
func (p *Plan) passToCleaners(calls []container.Call, c job.Context) (env job.Words) {
	env = slices.Clone(c.Env)
	for _, call := range calls {
		for _, entry := range call.Rewrite(container.Place{GPUs: p.GPUs, Getenv: c.Getenv}).Env {
			if !slices.Contains(env, entry) {
				name, value, _ := strings.Cut(entry, "=")
				env = env.With(name, value)
				p.Passed = append(p.Passed, entry)
			}
		}
	}
	return env
}

// Detach takes out of an environment what Attach put in.
func Detach(env job.Words) job.Words {
	plan, _ := readPlan(env)
	env = slices.DeleteFunc(env, func(entry string) bool {
		return strings.HasPrefix(entry, instance.ContainersVariable+"=") || slices.Contains(plan.Passed, entry)
	})
	search, _ := env.Lookup("PATH")
	if !strings.Contains(search, shimsPrefix) {
		return env
	}
	isShims := func(folder string) bool { return strings.HasPrefix(filepath.Base(folder), shimsPrefix) }
	return env.With("PATH", strings.Join(slices.DeleteFunc(strings.Split(search, ":"), isShims), ":"))
}

// makeShims gives a folder of links to this program, which jobs with the same engines share.
func makeShims(beside Set, programs []string) (folder string, err error) {
	self := instance.Executable()
	name := fmt.Sprintf("%s%.6x", shimsPrefix, sha256.Sum256(fmt.Append(nil, self, programs)))
	folder = filepath.Join(filepath.Dir(string(beside)), name)
	if len(programs) == 0 || strings.Contains(folder, ":") || strings.HasPrefix(self, "/proc/") {
		return "", os.ErrInvalid
	}
	if wholefile.Exists(filepath.Join(folder, programs[len(programs)-1])) {
		return folder, nil
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	for _, program := range programs {
		err := os.Symlink(self, filepath.Join(folder, program))
		if err != nil && !os.IsExist(err) {
			return "", err
		}
	}
	return folder, nil
}
