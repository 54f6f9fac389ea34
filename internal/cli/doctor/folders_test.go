package doctor

import (
	"os"
	"strings"
	"testing"

	"cotenant/config"
)

func TestFoldersThatWillCauseTrouble(t *testing.T) {
	const path, me = "/home/me/state", 1000
	state := func(change func(*folder)) Check {
		f := folder{path: path, mode: 0o700, owner: me, fileSystem: "ext4", free: config.GiB}
		change(&f)
		return judgeState(path, f, me)
	}
	for _, test := range []struct {
		check  Check
		result Result
		detail string
	}{
		{state(func(*folder) {}), OK, "on ext4, 1G free"},
		{state(func(f *folder) { f.path, f.mode, f.owner = "/home", 0o755, 0 }), OK, "not made yet"},
		{state(func(f *folder) { f.owner = 0 }), Problem, "another user"},
		{state(func(f *folder) { f.unusable = os.ErrPermission }), Problem, "permission denied"},
		{state(func(f *folder) { f.mode = 0o750 }), Warning, "open to other users"},
		{state(func(f *folder) { f.fileSystem = "nfs" }), Warning, "stalls"},
		{state(func(f *folder) { f.fileSystem = "tmpfs" }), Warning, "reboot"},
		{state(func(f *folder) { f.free = config.MiB }), Warning, "only 1M"},
		{judgeState("/run/user/1000/q", folder{path: "/run/user/1000"}, me), Warning, "log out"},
		{judgeLedger(folder{mode: 0o777 | os.ModeSticky, fileSystem: "tmpfs"}), OK, "tmpfs"},
		{judgeLedger(folder{mode: 0o777}), Warning, "delete each other's"},
		{judgeLedger(folder{mode: 0o777 | os.ModeSticky, fileSystem: "nfs"}), Warning, "other machines"},
	} {
		if c := test.check; c.Result != test.result || !strings.Contains(c.Detail, test.detail) || (c.Cure == "") != (c.Result == OK) {
			t.Errorf("got %+v, want %s: %s", c, test.result, test.detail)
		}
	}
}
