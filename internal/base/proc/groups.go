package proc

import (
	"os/user"
	"slices"
	"strconv"
	"time"

	"cotenant/internal/base/lookup"
)

var groupsByUser lookup.Table[int, []string]

// InGroup reports whether a user belongs to one of these groups. It waits as UserName does, and is false until the answer has come.
func InGroup(uid int, wait time.Duration, names ...string) bool {
	groups, _ := groupsByUser.Get(uid, wait, askForGroups)
	return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(names, group) })
}

func askForGroups(uid int) (names []string) {
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return nil
	}
	ids, _ := account.GroupIds()
	for _, id := range ids {
		group, err := user.LookupGroupId(id)
		if err == nil {
			names = append(names, group.Name)
		}
	}
	return names
}
