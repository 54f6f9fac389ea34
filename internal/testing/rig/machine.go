package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// FastSettings shorten the windows of admission, so that tests see in moments what takes a user minutes.
const FastSettings = "[monitor]\ninterval = '100ms'\n\n[admission]\nutil_window = '500ms'\nlinger = '300ms'\n"

// A Machine is a simulated workstation with a queue and a ledger of its own.
type Machine struct {
	// Dir is where commands run. Home is $COTENANT_HOME, and Ledger is $COTENANT_LEDGER.
	Dir, Home, Ledger string
	// Env is the whole environment of commands. A later entry overrides an earlier one.
	Env []string

	t        testing.TB
	programs map[string]string
}

// New makes a machine with GPUs of these sizes in MiB, or with no driver when there are none.
// When the test ends, every process that was started on it is killed.
func New(t testing.TB, gpus ...int) *Machine {
	t.Helper()
	tools, errTools := Tools()
	binary, errBinary := Binary()
	// Not t.TempDir, which other users cannot enter.
	root, errRoot := os.MkdirTemp("", "cotenant-")
	if err := errors.Join(errTools, errBinary, errRoot); err != nil {
		t.Fatal(err)
	}
	m := &Machine{
		Dir: filepath.Join(root, "work"), Home: filepath.Join(root, "home"), Ledger: filepath.Join(root, "ledger"),
		t: t, programs: map[string]string{"cotenant": binary, "gpurig": filepath.Join(tools, "gpurig")},
	}
	mark := "COTENANT_TEST_MACHINE=" + root
	m.Env = []string{
		mark, "PATH=" + filepath.Dir(binary) + ":" + tools + ":" + os.Getenv("PATH"),
		"HOME=" + m.Dir, "SHELL=/bin/bash", "LANG=C.UTF-8", "TERM=xterm-256color",
		"COTENANT_HOME=" + m.Home, "COTENANT_LEDGER=" + m.Ledger,
		"COTENANT_BOOKING_RULES=" + filepath.Join(root, "booking.toml"),
		"LD_LIBRARY_PATH=" + tools, "GPURIG=" + filepath.Join(root, "gpus"),
		"XDG_CACHE_HOME=" + filepath.Join(filepath.Dir(tools), "cache"), // so that the tests build the cap's library once
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(root, "race"),
	}
	t.Cleanup(func() { tearDown(t, root, mark) })
	m.check(errors.Join(
		os.Chmod(root, 0o777|os.ModeSticky), os.Mkdir(m.Dir, 0o755), os.Mkdir(m.Home, 0o700),
		os.Mkdir(m.Ledger, 0o777), os.Chmod(m.Ledger, 0o777|os.ModeSticky),
	))
	m.Configure(FastSettings)
	if len(gpus) > 0 {
		args := []string{"init"}
		for _, size := range gpus {
			args = append(args, strconv.Itoa(size))
		}
		m.Exec("gpurig", args...)
	}
	return m
}

// Configure replaces the settings file.
func (m *Machine) Configure(toml string) {
	m.t.Helper()
	m.check(os.WriteFile(filepath.Join(m.Home, "config.toml"), []byte(toml), 0o600))
}

// Write makes a file in Dir, executable, and returns its path.
func (m *Machine) Write(name, content string) string {
	m.t.Helper()
	path := filepath.Join(m.Dir, name)
	m.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)))
	return path
}

// Command prepares a program to run on the machine. "cotenant" and "gpurig" are the built ones.
func (m *Machine) Command(program string, args ...string) *exec.Cmd {
	if built, ok := m.programs[program]; ok {
		program = built
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = m.Dir
	cmd.Env = m.Env
	return cmd
}

// Start runs a program in the background, until it ends or the test does.
func (m *Machine) Start(program string, args ...string) *os.Process {
	m.t.Helper()
	cmd := m.Command(program, args...)
	m.check(cmd.Start())
	go func() { _ = cmd.Wait() }()
	return cmd.Process
}

// A Result is what a program printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Try runs a program to its end, which may be a failure.
func (m *Machine) Try(program string, args ...string) Result {
	m.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := m.Command(program, args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.check(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Exec runs a program that must succeed, and returns its output without the last newline.
func (m *Machine) Exec(program string, args ...string) string {
	m.t.Helper()
	result := m.Try(program, args...)
	if result.Status != 0 {
		m.t.Fatalf("%s %s: exit status %d\n%s%s", program, strings.Join(args, " "), result.Status, result.Stdout, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

// Run is Exec of cotenant.
func (m *Machine) Run(args ...string) string {
	m.t.Helper()
	return m.Exec("cotenant", args...)
}

// JSON runs cotenant with --json, and decodes what it prints.
func JSON[T any](m *Machine, args ...string) (value T) {
	m.t.Helper()
	m.check(json.Unmarshal([]byte(m.Run(append(args, "--json")...)), &value))
	return value
}

// Stats are the rig's own counts, which do not depend on cotenant.
type Stats struct {
	OOMs        int `json:"ooms"`
	Finished    int `json:"finished"`
	MostSharing int `json:"most_sharing"`
}

// Stats reads the rig's counts.
func (m *Machine) Stats() (stats Stats) {
	m.t.Helper()
	m.check(json.Unmarshal([]byte(m.Exec("gpurig", "stats")), &stats))
	return stats
}

func (m *Machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}
