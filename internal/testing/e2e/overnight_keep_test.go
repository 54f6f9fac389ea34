package e2e

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cotenant/internal/base/proc"
	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

func TestOvernightBadDatabaseIsLeftAlone(t *testing.T) {
	n := newNight(t, 24576)
	id := n.addGated(3)
	n.awaitRun(id)
	n.Run("daemon", "stop")
	path := filepath.Join(n.paths().State, "queue.db")
	sound, err := os.ReadFile(path)
	n.check(err)
	newer := slices.Clone(sound)
	newer[63] = 99 // the last byte of the header's user_version

	for _, c := range []struct {
		content []byte
		says    string
	}{{nil, "damaged"}, {sound[:50], "damaged"}, {sound[:len(sound)/2], "damaged"}, {sound[:len(sound)-4096], "damaged"}, {newer, "upgrade"}} {
		n.check(os.WriteFile(path, c.content, 0o600))
		n.refuses(n.Try("cotenant", "add", "--", "true"), path, c.says)
		if now, _ := os.ReadFile(path); !bytes.Equal(now, c.content) {
			t.Fatalf("a database of %d bytes was changed", len(c.content))
		}
	}
	// The job has gone on meanwhile, and its result waits for a database.
	n.check(os.WriteFile(path, sound, 0o600))
	n.open(id)
	n.Run("daemon", "start")
	n.expect(id, job.Failed, 3, 1)
}

func (n night) mountSmallDisk() {
	n.needRoot("mount a small disk")
	n.check(syscall.Mount("tmpfs", n.Home, "tmpfs", 0, "size=4m,mode=700"))
	n.t.Cleanup(func() { n.check(syscall.Unmount(n.Home, syscall.MNT_DETACH)) })
	n.Configure(rig.FastSettings)
}

func (n night) fillDisk() (filler string) {
	filler = filepath.Join(n.Home, "filler")
	if err := os.WriteFile(filler, make([]byte, 4<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		n.t.Fatalf("the disk is not full: %v", err)
	}
	return filler
}

func TestOvernightFullDisk(t *testing.T) {
	n := newNight(t, 24576, 24576)
	n.mountSmallDisk()
	watched := n.Run("add", "--", "sh", "-c", "("+gatedScript(0)+"); seq 100000; touch printed; exit 3")
	unwatched, waiting := n.addGated(4), n.addGated(0)
	n.open(waiting)
	first, second := n.awaitRun(watched), n.awaitRun(unwatched)

	filler := n.fillDisk()
	n.refuses(n.Try("cotenant", "add", "--", "touch", "refused"), "full")
	n.open(watched)
	n.awaitFile("printed")
	rig.Eventually(t, "the first job has ended", func() bool { return !first.Alive() })
	n.says(n.Run("ls"), waiting)

	n.kill(n.awaitDaemon())
	n.open(unwatched)
	rig.Eventually(t, "the second job has ended", func() bool { return !second.Alive() })

	n.check(os.Remove(filler))
	n.says(strings.Join(n.expect(watched, job.Failed, 3, 1).Notes, "\n"), "could not be written")
	n.expect(unwatched, job.Failed, 4, 1)
	n.expect(waiting, job.Succeeded, 0, 1)
	if next := n.Run("add", "--", "true"); next != "4" || len(n.words(waiting+".runs")) != 1 {
		t.Errorf("the next job is %s, and the one that waited ran %d times", next, len(n.words(waiting+".runs")))
	}
}

func TestOvernightResultIsRecordedOnceThereIsSpace(t *testing.T) {
	n := newNight(t, 24576)
	n.mountSmallDisk()
	id := n.addGated(3)
	n.Run("add", "--", "touch", "second")
	supervisor, filler := n.awaitRun(id), n.fillDisk()
	n.open(id)
	rig.Eventually(t, "the job has ended", func() bool { return !supervisor.Alive() })
	rig.Eventually(t, "ls tells of the disk", func() bool {
		listed := n.Try("cotenant", "ls")
		return strings.Contains(listed.Stdout+listed.Stderr, "is full")
	})
	// Even now a dead daemon is replaced, with no supervisor left and no command run.
	rig.Eventually(t, "the daemon has a guard", func() bool { return len(n.Processes()) == 2 })
	n.kill(n.awaitDaemon())
	rig.Eventually(t, "the next has a guard", func() bool {
		daemon, running := n.daemon()
		return running && len(proc.Scan().Descendants(daemon.PID)) > 0
	})
	n.check(os.Remove(filler))
	n.awaitFile("second")
	n.kill(n.awaitDaemon())
	n.expect(id, job.Failed, 3, 1)
}

func TestOvernightLongHome(t *testing.T) {
	n := newNight(t, 24576)
	home := filepath.Join(n.Dir, strings.Repeat("h", 100), "a b?c#d%41"+strings.Repeat("é", 100))
	n.check(os.MkdirAll(home, 0o700))
	n.Env = append(n.Env, "COTENANT_HOME=", "HOME="+home)
	id := n.Run("add", "--", "echo", "hello")
	n.says(string(n.expect(id, job.Succeeded, 0, 1).History[0].Log), home+"/.local/state/")
	n.says(n.Run("logs", id), "hello")
}

func TestOvernightHostsThatShareAHome(t *testing.T) {
	n := newNight(t, 24576)
	n.needRoot("give a command another host name")
	elsewhere := func(command string) string {
		return n.Exec("unshare", "--uts", "sh", "-c", "echo elsewhere >/proc/sys/kernel/hostname && cotenant "+command)
	}
	here, there := n.Run("add", "--hold", "--name", "ours", "--", "true"), elsewhere("add --hold --name theirs -- true")
	if listed := elsewhere("ls"); here != "1" || there != "1" || strings.Contains(listed, "ours") || strings.Contains(n.Run("ls"), "theirs") {
		t.Errorf("jobs %s and %s share a queue:\n%s", here, there, listed)
	}
}

func TestOvernightAnotherUserIsKeptOut(t *testing.T) {
	n := newNight(t, 24576)
	n.needRoot("act as another user")
	n.Exec("sh", "-c", "umask 0; cotenant add -- sh -c 'echo secret; sleep 600'")
	rig.Eventually(t, "the job has printed", func() bool { return n.Run("logs", "1") == "secret" })
	state := n.paths().State
	n.check(filepath.Walk(state, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return nil //nolint:nilerr // a file may go meanwhile
	}))
	stranger := func(args ...string) rig.Result {
		return n.Try("setpriv", append([]string{"--reuid=65534", "--regid=65534", "--clear-groups"}, args...)...)
	}
	n.refuses(stranger("cotenant", "cancel", "1"), "another user")

	// The daemon checks for itself, should the user open the folders up.
	socket := filepath.Join(state, "daemon.sock")
	for _, path := range []string{n.Home, filepath.Dir(state), state, socket} {
		n.check(os.Chmod(path, 0o777))
	}
	const ask = `$SIG{PIPE} = "IGNORE"; $s = IO::Socket::UNIX->new(Peer => shift) or die $!; print $s "GET / HTTP/1.0\r\n\r\n"; print <$s>`
	n.says(n.Exec("perl", "-MIO::Socket::UNIX", "-e", ask, socket), "HTTP/")
	if result := stranger("perl", "-MIO::Socket::UNIX", "-e", ask, socket); result != (rig.Result{}) {
		t.Errorf("another user got %+v", result)
	}
	if state := n.show("1").State; state != job.Running {
		t.Errorf("the job is %s", state)
	}
}

func TestOvernightAJobThatFillsTheDiskCanBeCancelled(t *testing.T) {
	n := newNight(t, 24576)
	n.mountSmallDisk()
	id := n.addGated(0, "--retries", "1")
	supervisor, filler := n.awaitRun(id), n.fillDisk()
	n.refuses(n.Try("cotenant", "cancel", id), "being stopped")
	rig.Eventually(t, "the job has ended", func() bool { return !supervisor.Alive() })
	n.check(os.Remove(filler))
	n.expect(id, job.Cancelled, 143, 1)
}
