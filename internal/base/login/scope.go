package login

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// A process that is forked while its parent is moved stays behind, so it takes several rounds to gather them all.
	scopeRounds     = 5
	scopeRoundEvery = 500 * time.Millisecond
	busTimeout      = 10 * time.Second
)

// Scopes puts jobs in scopes of their own under systemd's user manager. systemd-oomd kills a whole cgroup,
// so without them one job that exhausts the RAM would end all the others, and the queue.
type Scopes struct {
	root fs.FS
	user string // looked up when it is needed, if empty
	// busctl is the program that calls the manager.
	busctl string
	pause  time.Duration
}

// NewScopes asks nothing of systemd yet.
func NewScopes() Scopes {
	return Scopes{root: os.DirFS("/"), busctl: "busctl", pause: scopeRoundEvery}
}

func (s Scopes) userLingers() bool {
	name := s.user
	if name == "" {
		name, _ = ownName() // a number names no user who lingers
	}
	return lingers(s.root, name)
}

// Possible reports whether the user manager is sure to outlast this process. From any other place, such as a container
// or a session of a user who does not linger, a move could cost a job its life at logout.
func (s Scopes) Possible() bool {
	groups := cgroups(s.root, os.Getpid())
	inSession := strings.Contains(groups, "/session-")
	return strings.Contains(groups, "/user@") || (inSession && s.userLingers())
}

// Gather moves running processes into the scope with a name, which it makes if need be. pids lists them, parents
// first. The scope goes with its last process. After an error, the processes run on where they were.
func (s Scopes) Gather(ctx context.Context, name string, pids func() []int) (err error) {
	unit := name + ".scope"
	inside := func(pid int) bool { return strings.Contains(cgroups(s.root, pid), "/"+unit) }
	for range scopeRounds {
		all := pids()
		outside := slices.DeleteFunc(slices.Clone(all), inside)
		switch len(outside) {
		case 0:
			return nil
		case len(all):
			// With the first alone, because one that has ended meanwhile would fail the call.
			err = s.start(ctx, unit, all[0])
		default:
			err = s.attach(ctx, unit, outside)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.pause):
		}
	}
	return err
}

func (s Scopes) start(ctx context.Context, unit string, pid int) error {
	properties := [][]string{
		{"PIDs", "au", "1", strconv.Itoa(pid)},
		// Only then may more be attached, and does the scope outlive the kernel's killing of one process.
		{"Delegate", "b", "true"},
		// Or a shutdown would stop the job before its supervisor knows, and a checkpoint's exit status could pass for success.
		{"DefaultDependencies", "b", "false"},
		{"CollectMode", "s", "inactive-or-failed"},
	}
	args := []string{"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", strconv.Itoa(len(properties))}
	const noOtherUnits = "0"
	return s.call(ctx, slices.Concat(args, slices.Concat(properties...), []string{noOtherUnits}))
}

func (s Scopes) attach(ctx context.Context, unit string, pids []int) error {
	const noSubgroup = ""
	args := []string{"AttachProcessesToUnit", "ssau", unit, noSubgroup, strconv.Itoa(len(pids))}
	for _, pid := range pids {
		args = append(args, strconv.Itoa(pid))
	}
	return s.call(ctx, args)
}

func (s Scopes) call(ctx context.Context, method []string) error {
	ctx, cancel := context.WithTimeout(ctx, busTimeout)
	defer cancel()
	manager := []string{"--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"}
	return run(ctx, s.busctl, slices.Concat(manager, method)...)
}
