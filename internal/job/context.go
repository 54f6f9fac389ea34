package job

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cotenant/internal/base/proc"
)

// Here captures this process's folder, environment, umask and conditions.
func Here() (Context, error) {
	dir, err := os.Getwd()
	if err != nil {
		return Context{}, fmt.Errorf("the current folder is gone, so no job could run in it: cd to one that exists (%w)", err)
	}
	// The umask can be read only by setting it. Anything created in between is private, which is harmless.
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)
	conditions := proc.OwnConditions()
	return Context{Dir: Path(dir), Env: os.Environ(), Umask: umask, Conditions: &conditions}, nil
}

// Lookup finds a variable among environment entries. The last one counts, as it does for a job.
func (w Words) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(w) {
		if rest, ok := strings.CutPrefix(entry, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:], true
		}
	}
	return "", false
}

// With sets a variable among environment entries. Like append, it may reuse them.
func (w Words) With(name, value string) Words {
	others := slices.DeleteFunc(w, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return append(others, name+"="+value)
}

// WithDefault is With, unless the variable is set already.
func (w Words) WithDefault(name, value string) Words {
	if _, set := w.Lookup(name); set {
		return w
	}
	return w.With(name, value)
}

// Getenv returns one of the submission's variables, or "".
func (c Context) Getenv(name string) string {
	value, _ := c.Env.Lookup(name)
	return value
}

// Environment names the virtual or conda environment that was active, or is "".
func (c Context) Environment() string {
	if venv := c.Getenv("VIRTUAL_ENV"); venv != "" {
		return "venv " + filepath.Join(filepath.Base(filepath.Dir(venv)), filepath.Base(venv))
	}
	if conda := c.Getenv("CONDA_DEFAULT_ENV"); conda != "" {
		return "conda " + filepath.Base(conda)
	}
	return ""
}

// Resolve finds a path as a job in this context would.
func (c Context) Resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(c.Dir), path)
}
