package link

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job/instance"
)

// A sharing is how a session gets onto the one connection to its host.
type sharing struct {
	options []string
	folder  string // where ssh runs
	unlock  func()
}

// share prefers the user's own shared connection, which may have taken a password to make.
// It leaves the making of that one to an ssh that will outlive the session, since others of the user's could come to depend on it.
func (h *Host) share(ctx context.Context) (sharing, error) {
	shared := sharing{unlock: func() {}}
	printed, err := sshCommand(ctx, []string{"-G", "--", h.Name}).Output()
	_, ran := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return shared, context.Cause(ctx)
	case ran:
		return shared, nil // the session's own ssh will say what is wrong with the settings
	case err != nil:
		return shared, cannotRunSSH(err)
	}
	settings := parseSettings(string(printed))
	if settings["controlpath"] != "" && settings["controlmaster"] == "auto" && settings["controlpersist"] != "no" {
		return shared, nil
	}
	shared.options = []string{"-a", "-x"}
	canShare := !wholefile.Exists(settings["controlpath"]) && h.makeFolder() == nil
	if !canShare {
		shared.options = append(shared.options, "-o", "ControlMaster=no")
		return shared, nil
	}
	// A socket's path may have only 107 bytes, so it is given from within its folder. Other settings get another connection.
	socket := fmt.Sprintf("%.8x", sha256.Sum256(printed))
	shared.folder = h.folder()
	shared.options = append(shared.options, "-o", "ControlMaster=auto", "-o", "ControlPath=./"+socket,
		"-o", fmt.Sprintf("ControlPersist=%.0f", sharedFor.Seconds()))
	// One session makes the socket, where several that begin together would each make a connection.
	path := filepath.Join(h.folder(), socket)
	shared.unlock, err = awaitTurn(ctx, path+".lock", func() bool { return !wholefile.Exists(path) })
	return shared, err
}

func (h *Host) folder() string { return filepath.Join(h.paths.State, "ssh") }

func (h *Host) makeFolder() error {
	if err := instance.MakeState(h.paths); err != nil {
		return err
	}
	return os.MkdirAll(h.folder(), 0o700)
}

// parseSettings reads what `ssh -G` prints.
func parseSettings(printed string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(printed) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		settings[name] = value
	}
	return settings
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
