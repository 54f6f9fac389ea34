package login

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"cotenant/internal/base/text"
)

// A Unit is the systemd user unit that runs one queue's daemon.
type Unit struct {
	Name, Path, Text string
}

// NewUnit describes the unit for the queue in a state folder, with the variables that select it. It writes nothing.
func NewUnit(executable, stateFolder string) (Unit, error) {
	folder, errFolder := os.UserConfigDir()
	host, errHost := os.Hostname()
	if err := errors.Join(errFolder, errHost); err != nil {
		return Unit{}, err
	}
	if strings.ContainsFunc(executable, func(r rune) bool { return r < ' ' || strings.ContainsRune(`"'\`, r) }) {
		return Unit{}, fmt.Errorf("systemd cannot run %q, because of a quote, a backslash or a control character in its path: move it", executable)
	}
	// Hosts that share a home share its units too, and have a queue each.
	name := fmt.Sprintf("cotenant-%.4x.service", sha256.Sum256([]byte(stateFolder)))
	var environment strings.Builder
	for _, variable := range []string{"COTENANT_HOME", "COTENANT_LEDGER", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "PATH", "LD_LIBRARY_PATH"} {
		value := os.Getenv(variable)
		if value != "" && strings.HasPrefix(variable, "COTENANT_") {
			value, _ = filepath.Abs(value) // config.Locate has resolved it once already
		}
		if value != "" {
			fmt.Fprintf(&environment, "Environment=%s\n", quote(variable+"="+value))
		}
	}
	return Unit{
		Name: name, Path: filepath.Join(folder, "systemd", "user", name),
		Text: fmt.Sprintf(template, host, quote(executable), environment.String()),
	}, nil
}

const template = `# Written by "cotenant daemon install".
[Unit]
Description=cotenant GPU job queue
ConditionHost=%s

[Service]
ExecStart=%s daemon run
%sRestart=on-failure
RestartSec=2
# Jobs outlive the daemon, and the next one adopts them.
KillMode=process
# One job that exhausts the host's memory must not stop the queue.
OOMPolicy=continue
# Jobs inherit this, and data loaders need many descriptors.
LimitNOFILE=65536

[Install]
WantedBy=default.target
`

func quote(word string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`).Replace(word) + `"`
}

// Install writes the unit, enables and starts it, and makes the user linger, so that it starts at boot.
// Stop a running daemon first. Each sentence returned is a step that failed, and that the user must still take.
func (u Unit) Install(ctx context.Context) (left []string, err error) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(u.Path), 0o755), os.WriteFile(u.Path, []byte(u.Text), 0o644)); err != nil {
		return nil, fmt.Errorf("write the systemd unit: %w", err)
	}
	if path, _ := exec.LookPath("systemctl"); path == "" {
		return []string{"this machine has no systemctl, so nothing starts the unit: to resume the queue after a reboot, " +
			"add `@reboot` and the full path of `cotenant daemon start` with `crontab -e`"}, nil
	}
	if err = run(ctx, "systemctl", "--user", "daemon-reload"); err == nil {
		err = run(ctx, "systemctl", "--user", "enable", "--now", u.Name)
	}
	if err != nil {
		left = append(left, fmt.Sprintf("the unit is not started (%v): in a login session of your own, run `systemctl --user enable --now %s`", err, u.Name))
	}
	if err := run(ctx, "loginctl", "--no-ask-password", "enable-linger"); err != nil {
		left = append(left, fmt.Sprintf("the unit runs only while you are logged in (%v): ask an administrator to run `loginctl enable-linger` with your user name", err))
	}
	return left, nil
}

func run(ctx context.Context, program string, args ...string) error {
	out, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
	if message := strings.TrimSpace(string(out)); err != nil && message != "" {
		return errors.New(text.Clean(message))
	}
	return err
}
