// Package login keeps a queue alive past a logout and a reboot, on a machine with systemd.
//
// A process belongs to the login session that started it, even once detached, and logind kills a session's
// processes at logout when KillUserProcesses or KillOnlyUsers says so. A daemon that systemd's user manager
// started is outside every session, but that manager itself stops at the last logout unless the user lingers.
// So the cure is always the same: `cotenant daemon install`, which also turns lingering on.
package login

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/internal/base/proc"
)

// Warning says, with the cure, that a logout would kill this process and the jobs that it starts, or is "".
// It reads a few small files. Call it in the daemon, since it is the daemon's session that counts.
func Warning() string { return WarningFor(os.Getpid()) }

// WarningFor is Warning for another of this user's processes.
func WarningFor(pid int) string {
	name, known := ownName()
	if !known {
		return ""
	}
	return warning(os.DirFS("/"), name, pid)
}

func ownName() (name string, known bool) {
	const waitForName = 2 * time.Second
	name = proc.UserName(os.Getuid(), waitForName)
	return name, name != strconv.Itoa(os.Getuid())
}

func warning(root fs.FS, name string, pid int) string {
	groups := cgroups(root, pid)
	switch {
	case strings.Contains(groups, "/session-") && readSettings(root).kills(name):
		return "this machine kills your processes when you log out (KillUserProcesses in logind.conf), and jobs would die with them: " +
			"run `cotenant daemon install`, which moves the queue out of your session"
	case strings.Contains(groups, "/user@") && !lingers(root, name):
		return "the queue runs under your systemd user manager, which stops when you log out, and jobs would die with it: " +
			"run `loginctl enable-linger`"
	}
	return ""
}

func cgroups(root fs.FS, pid int) string {
	groups, _ := fs.ReadFile(root, path.Join("proc", strconv.Itoa(pid), "cgroup"))
	return string(groups)
}

func lingers(root fs.FS, name string) bool {
	_, err := fs.Stat(root, path.Join("var/lib/systemd/linger", name))
	return err == nil
}

type settings struct {
	kill          bool
	only, exclude []string
	excludeSet    bool
}

func (s settings) kills(name string) bool {
	switch {
	case slices.Contains(s.exclude, name), name == "root" && !s.excludeSet:
		return false
	case len(s.only) > 0:
		return slices.Contains(s.only, name)
	}
	return s.kill
}

// readSettings reads the first main file, then the drop-ins in order of name, of which the first of a name counts.
func readSettings(root fs.FS) (s settings) {
	var main []byte
	dropIns := map[string]string{}
	for _, dir := range slices.Backward([]string{"etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd"}) {
		if content, err := fs.ReadFile(root, dir+"/logind.conf"); err == nil {
			main = content
		}
		files, _ := fs.Glob(root, dir+"/logind.conf.d/*.conf")
		for _, file := range files {
			dropIns[path.Base(file)] = file
		}
	}
	// Distributions compile in different defaults, and each shows its own in a comment.
	s.kill = slices.Contains(strings.Split(string(main), "\n"), "#KillUserProcesses=yes")
	s.apply(string(main))
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		content, _ := fs.ReadFile(root, dropIns[name])
		s.apply(string(content))
	}
	return s
}

func (s *settings) apply(content string) {
	section := ""
	content = strings.NewReplacer("\ufeff", "", "\\\r\n", " ", "\\\n", " ").Replace(content)
	for line := range strings.Lines(content) {
		key, value, _ := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		value = strings.TrimSpace(value)
		if strings.HasPrefix(key, "[") {
			section = key
		}
		switch section + key {
		case "[Login]KillUserProcesses":
			s.kill = slices.Contains([]string{"1", "yes", "y", "true", "t", "on"}, strings.ToLower(value))
		case "[Login]KillOnlyUsers":
			s.only = extend(s.only, value)
		case "[Login]KillExcludeUsers":
			s.exclude = extend(s.exclude, value)
			s.excludeSet = true
		}
	}
}

// extend adds to a list, which an empty value resets.
func extend(list []string, value string) []string {
	if value == "" {
		return nil
	}
	return append(list, strings.Fields(strings.ReplaceAll(value, `"`, ""))...)
}
