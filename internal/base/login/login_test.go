package login

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestWarning(t *testing.T) {
	const (
		main, vendor, local = "etc/systemd/logind.conf", "usr/lib/systemd/logind.conf.d/", "etc/systemd/logind.conf.d/"
		yes, no             = "[Login]\nKillUserProcesses=yes\n", "[Login]\nKillUserProcesses=no\n"
		group, service      = "proc/9/cgroup", "0::/user.slice/user-7.slice/user@7.service/app.slice/cotenant.service\n"
		install, linger     = "daemon install", "enable-linger"
	)
	for _, test := range []struct {
		user  string
		files map[string]string
		cure  string
	}{
		{"ada", nil, ""},
		{"ada", map[string]string{main: yes}, install},
		{"ada", map[string]string{main: "\ufeff[Login]\r\n KillUserProcesses = True\r\n"}, install},
		{"ada", map[string]string{main: "[Other]\nKillUserProcesses=yes"}, ""},
		{"ada", map[string]string{main: "[Login]\n#KillUserProcesses=yes\n"}, install},
		{"ada", map[string]string{main: "[Login]\n#KillUserProcesses=no\n", "usr/lib/systemd/logind.conf": yes}, ""},
		{"ada", map[string]string{main: yes, vendor + "1.conf": no}, ""},
		{"ada", map[string]string{local + "1.conf": no, vendor + "2.conf": yes}, install},
		{"ada", map[string]string{local + "1.conf": "", vendor + "1.conf": yes}, ""},
		{"root", map[string]string{main: yes}, ""},
		{"root", map[string]string{main: yes + "KillExcludeUsers="}, install},
		{"ada", map[string]string{main: yes + "KillExcludeUsers=bob \\\n ada\nKillExcludeUsers=eve"}, ""},
		{"ada", map[string]string{main: no + "KillOnlyUsers=ada"}, install},
		{"ada", map[string]string{main: yes + "KillOnlyUsers=bob"}, ""},
		{"ada", map[string]string{main: yes, "var/lib/systemd/linger/ada": ""}, install},
		{"ada", map[string]string{main: yes, group: "0::/system.slice/cron.service"}, ""},
		{"ada", map[string]string{group: service}, linger},
		{"ada", map[string]string{main: yes, group: service, "var/lib/systemd/linger/ada": ""}, ""},
	} {
		root := fstest.MapFS{group: {Data: []byte("0::/user.slice/user-7.slice/session-3.scope\n")}}
		for name, content := range test.files {
			root[name] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := warning(root, test.user, 9); !strings.Contains(got, test.cure) || (got == "") != (test.cure == "") {
			t.Errorf("%s with %q: got %q", test.user, test.files, got)
		}
	}
}

func FuzzSettings(f *testing.F) {
	f.Add("[Login]\nKillOnlyUsers=ada \\\nbob\nKillUserProcesses=1")
	f.Fuzz(func(t *testing.T, content string) {
		var s settings
		s.apply(content)
		if s.apply("[Login]\nKillExcludeUsers=ada"); s.kills("ada") {
			t.Error("an excluded user is killed")
		}
	})
}

func script(t *testing.T, path, body string) {
	t.Helper()
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o755); err != nil {
		t.Fatal(err)
	}
}

func newUnit(t *testing.T) Unit {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv("COTENANT_HOME", filepath.Join(dir, `100% "odd" \ $HOME`))
	executable := filepath.Join(dir, "50% $a b")
	script(t, executable, "")
	unit, err := NewUnit(executable, dir)
	if err != nil {
		t.Fatal(err)
	}
	return unit
}

func TestSystemdReadsTheUnitAsMeant(t *testing.T) {
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Skip("systemd-analyze is not installed")
	}
	t.Setenv("PATH", "")
	unit := newUnit(t)
	if left, err := unit.Install(t.Context()); err != nil || len(left) != 1 || !strings.Contains(left[0], "crontab") {
		t.Fatalf("without systemctl: got %q, %v", left, err)
	}
	verify := exec.Command(analyze, "verify", "--man=no", "--generators=no", unit.Path)
	verify.Env = []string{"SYSTEMD_LOG_LEVEL=debug"} // which prints the unit as it was understood
	out, err := verify.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, want := range []string{"KillMode: process", "OOMPolicy: continue", "Environment: COTENANT_HOME=" + os.Getenv("COTENANT_HOME") + "\n"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("systemd did not read %q from\n%s", want, unit.Text)
		}
	}
}

func TestInstallSaysWhatIsLeft(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	script(t, filepath.Join(bin, "systemctl"), `echo "$@" >> "$0.log"`)
	script(t, filepath.Join(bin, "loginctl"), "echo Access denied; exit 1")
	unit := newUnit(t)
	if left, err := unit.Install(t.Context()); err != nil || len(left) != 1 || !strings.Contains(left[0], "(Access denied): ask an administrator") {
		t.Errorf("got %q, %v", left, err)
	}
	if calls, _ := os.ReadFile(filepath.Join(bin, "systemctl.log")); string(calls) != "--user daemon-reload\n--user enable --now "+unit.Name+"\n" {
		t.Errorf("systemctl got %q", calls)
	}
}
