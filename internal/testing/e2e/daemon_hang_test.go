package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"cotenant/internal/testing/rig"
)

// hang makes any opening of a file wait, as on a hung mount, until it is let go. A lease does that, where a FIFO would not be opened at all.
func (n night) hang(path string) (awaitReader, letGo func()) {
	n.t.Helper()
	file, err := os.Open(path)
	n.check(err)
	n.t.Cleanup(func() { file.Close() })
	setLease := func(kind int) error {
		_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, kind)
		return err
	}
	// It is refused while a child of this process still has the file open from its writing.
	rig.Eventually(n.t, "the lease is taken", func() bool { return setLease(unix.F_WRLCK) == nil })
	awaitReader = func() {
		rig.Eventually(n.t, "something waits for "+path, func() bool {
			lease, _ := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
			return lease != unix.F_WRLCK
		})
	}
	// The kernel ends a lease by itself after 45 s, and letting go then fails.
	return awaitReader, func() { n.check(setLease(unix.F_UNLCK)) }
}

func TestTheQueueServesWhileAFolderHangs(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"set":    {"set", "1", "--", "sh", "train.sh", "--changed"},
		"add":    {"add", "--hold", "--", "sh", "train.sh"},
		"launch": {"start", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNight(t, 24576, 24576)
			script := n.Write("train.sh", "true")
			n.Run("add", "--hold", "--", "sh", "train.sh")
			awaitReader, letGo := n.hang(script)
			hung := n.Command("cotenant", command...)
			n.check(hung.Start())
			awaitReader()

			n.Run("wait", n.Run("add", "--", "true"))
			letGo()
			n.check(hung.Wait())
			n.Try("cotenant", "release", "1")
			n.Run("wait", "1")
		})
	}
}

func TestTheQueueServesWhileItsSettingsHang(t *testing.T) {
	n := newNight(t, 24576)
	n.Run("add", "--hold", "--", "true")
	fifo := filepath.Join(n.Home, "fifo")
	n.check(syscall.Mkfifo(fifo, 0o600))
	n.check(os.Rename(fifo, filepath.Join(n.Home, "config.toml")))
	if said := n.Try("cotenant", "ls").Stderr; !strings.Contains(said, "the settings file does not answer") {
		t.Errorf("ls said %q", said)
	}
	n.Run("release", "1")
	n.Run("wait", "1")
}
