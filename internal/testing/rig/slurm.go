package rig

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// A Lab is two real Slurm clusters on loopback, alpha and beta. Each has one node with two stand-in GPUs of 8 shards.
type Lab struct {
	// Settings are the tables that configure both clusters, with GPUs of 24G.
	Settings string

	m   *Machine
	env []string
}

// Slurm starts a lab that ends with the test, and puts its commands in the machine's PATH. Its nodes run jobs
// only as its own user, which is never root, so under root the machine's cotenant becomes the user nobody.
func (m *Machine) Slurm() *Lab {
	m.t.Helper()
	programs := cmp.Or(os.Getenv("SLURM_LAB_ROOT"), filepath.Join(os.TempDir(), "cotenant-slurm"))
	if _, err := os.Stat(filepath.Join(programs, "usr/sbin/slurmstepd")); err != nil {
		m.t.Skip("Slurm is missing: run internal/testing/rig/slurm-lab fetch")
	}
	dir := filepath.Join(filepath.Dir(m.Dir), "slurm")
	lab := &Lab{m: m, env: append(os.Environ(), "SLURM_LAB="+dir, "SLURM_LAB_ROOT="+programs, "SLURM_LAB_PORTS="+m.freePorts(4))}
	for _, name := range []string{"alpha", "beta"} {
		lab.Settings += fmt.Sprintf("\n[clusters.%s]\nslurm_conf = '%s/%[1]s/slurm.conf'\ngpu_memory = '24G'\n", name, dir)
	}
	m.Configure(FastSettings + lab.Settings)

	libraries, err := filepath.Glob(filepath.Join(programs, "usr/lib/*-linux-gnu"))
	m.check(err)
	m.extendPath("PATH", filepath.Join(programs, "usr/bin"))
	m.extendPath("LD_LIBRARY_PATH", libraries[0]+":"+libraries[0]+"/slurm-wlm")
	if os.Getuid() == 0 {
		wrapper := filepath.Join(filepath.Dir(m.Dir), "as-nobody")
		script := fmt.Sprintf("#!/bin/sh\nexec setpriv --reuid=nobody --regid=\"$(id -g nobody)\" --clear-groups '%s' \"$@\"\n", m.programs["cotenant"])
		// Written by another process, so that no child of this one holds it open when it is run.
		m.Exec("sh", "-ec", `printf %s "$1" >"$2"; chmod 755 "$2"; chown -R nobody "$3" "$4"`, "sh", script, wrapper, m.Dir, m.Home)
		m.programs["cotenant"] = wrapper
	}
	m.t.Cleanup(func() { lab.do("stop") })
	lab.do("start")
	return lab
}

func (m *Machine) extendPath(variable, folders string) {
	for i, entry := range m.Env {
		if rest, found := strings.CutPrefix(entry, variable+"="); found {
			m.Env[i] = variable + "=" + folders + ":" + rest
		}
	}
}

func (m *Machine) freePorts(count int) string {
	var ports []string
	for range count {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		m.check(err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return strings.Join(ports, " ")
}

// Down stops a cluster's controller. Its running jobs go on.
func (l *Lab) Down(cluster string) { l.do("down", cluster) }

// Up starts a controller again.
func (l *Lab) Up(cluster string) { l.do("up", cluster) }

// Run runs one of Slurm's commands on a cluster, and returns its output without the last newline.
func (l *Lab) Run(cluster string, command ...string) string {
	l.m.t.Helper()
	return l.do(append([]string{"run", cluster}, command...)...)
}

func (l *Lab) do(args ...string) string {
	l.m.t.Helper()
	cmd := exec.Command(filepath.Join(Root(), "internal", "testing", "rig", "slurm-lab"), args...)
	cmd.Env = l.env
	out, err := cmd.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("slurm-lab %s: %w\n%s", strings.Join(args, " "), err, exit.Stderr)
	}
	l.m.check(err)
	return strings.TrimSuffix(string(out), "\n")
}
