package doctor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/admit/ledger"
	"cotenant/internal/base/text"
)

const littleDisk = 200 * config.MiB

// A folder is what was found out about a place for files.
type folder struct {
	path       string
	unusable   error // why no locked file can be made there
	mode       os.FileMode
	owner      int
	fileSystem string
	free       config.Bytes
}

// examine tries the folder out with a file that it removes again.
func examine(path string) folder {
	f := folder{path: path, unusable: tryLockedFile(path)}
	if info, err := os.Stat(path); err == nil {
		f.mode = info.Mode()
	}
	var status unix.Stat_t
	if unix.Stat(path, &status) == nil {
		f.owner = int(status.Uid)
	}
	var system unix.Statfs_t
	if unix.Statfs(path, &system) == nil {
		f.fileSystem = fileSystemName(uint32(system.Type))
		f.free = config.Bytes(system.Bavail) * config.Bytes(system.Bsize)
	}
	return f
}

func tryLockedFile(dir string) error {
	file, err := os.CreateTemp(dir, ".doctor-")
	if err != nil {
		return fmt.Errorf("cannot write there: %w", errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := file.WriteString("a test by cotenant doctor\n"); err != nil {
		return fmt.Errorf("cannot write there: %w", errors.Unwrap(err))
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("files there cannot be locked: %w", err)
	}
	return nil
}

func fileSystemName(magic uint32) string {
	const lustre, gpfs, beegfs, zfs = 0x0bd00bd0, 0x47504653, 0x19830326, 0x2fc12fc1
	name, known := map[uint32]string{
		unix.EXT4_SUPER_MAGIC: "ext4", unix.XFS_SUPER_MAGIC: "xfs", unix.BTRFS_SUPER_MAGIC: "btrfs", zfs: "zfs",
		unix.OVERLAYFS_SUPER_MAGIC: "overlayfs", unix.TMPFS_MAGIC: "tmpfs", unix.FUSE_SUPER_MAGIC: "fuse",
		unix.NFS_SUPER_MAGIC: "nfs", unix.CIFS_SUPER_MAGIC: "smb", unix.SMB2_SUPER_MAGIC: "smb", unix.CEPH_SUPER_MAGIC: "ceph",
		unix.AFS_SUPER_MAGIC: "afs", unix.V9FS_MAGIC: "9p", lustre: "lustre", gpfs: "gpfs", beegfs: "beegfs",
	}[magic]
	if !known {
		return fmt.Sprintf("file system %#x", magic)
	}
	return name
}

func (f folder) onNetwork() bool {
	switch f.fileSystem {
	case "nfs", "smb", "ceph", "afs", "9p", "lustre", "gpfs", "beegfs":
		return true
	}
	return false
}

// Ledger checks the folder in which users announce their claims.
func Ledger(paths config.Paths) Check {
	check := judgeLedger(examine(paths.Ledger))
	if check.Result != OK {
		return check
	}
	contents, err := ledger.NewReader(paths.Ledger).Read()
	if err != nil {
		return Check{check.Name, Problem, err.Error(), "chmod 1777 " + text.Command([]string{paths.Ledger})}
	}
	check.Detail += fmt.Sprintf(", %s and %s", text.Count(len(contents.Claims), "claim"), text.Count(len(contents.Queues), "queue"))
	if os.Getenv("COTENANT_LEDGER") != "" {
		check.Detail += "; only users with the same $COTENANT_LEDGER see your claims"
	}
	return check
}

func judgeLedger(f folder) Check {
	const name = "ledger"
	open := "chmod 1777 " + text.Command([]string{f.path})
	switch {
	case f.unusable != nil:
		return Check{name, Problem, fmt.Sprintf("%s: %v", f.path, f.unusable), "make it a folder with free space and mode 1777, or have all users set $COTENANT_LEDGER to one"}
	case f.onNetwork():
		return Check{name, Warning, f.path + " is on " + f.fileSystem + ", where other machines' claims and slow locks get in the way", "unset $COTENANT_LEDGER, or set it to a local folder"}
	case f.mode.Perm() != 0o777:
		return Check{name, Warning, f.path + " is not open to all users, so some cannot claim GPUs", open}
	case f.mode&os.ModeSticky == 0:
		return Check{name, Warning, f.path + " lets users delete each other's claims", open}
	}
	return fine(name, "%s on %s", f.path, f.fileSystem)
}

// State checks the folder that holds the queue, or, until there is one, the folder that it will be made in.
func State(paths config.Paths) Check {
	existing := paths.State
	for _, err := os.Stat(existing); err != nil && existing != "/"; _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	return judgeState(paths.State, examine(existing), os.Geteuid())
}

func judgeState(path string, f folder, uid int) Check {
	const name, move = "state", "set $COTENANT_HOME to a folder of your own on a local disk"
	exists := f.path == path
	switch {
	case exists && f.owner != uid:
		return Check{name, Problem, path + " belongs to another user", move}
	case f.unusable != nil:
		return Check{name, Problem, fmt.Sprintf("%s: %v", f.path, f.unusable), "make room there, or " + move}
	case exists && f.mode.Perm()&0o077 != 0:
		return Check{name, Warning, path + " is open to other users, and holds your jobs' environments", "chmod 700 " + text.Command([]string{path})}
	case strings.HasPrefix(path, "/run/user/"):
		return Check{name, Warning, path + " is deleted when you log out", move}
	case f.fileSystem == "tmpfs":
		return Check{name, Warning, path + " is in memory, so a reboot loses the queue", move}
	case f.free < littleDisk:
		return Check{name, Warning, fmt.Sprintf("%s has only %s free for the queue and its logs", path, f.free), "make room there, or " + move}
	case f.onNetwork():
		return Check{name, Warning, path + " is on " + f.fileSystem + ", so the queue stalls whenever that server does", move}
	case !exists:
		path += " (not made yet)"
	}
	return fine(name, "%s on %s, %s free", path, f.fileSystem, f.free)
}
