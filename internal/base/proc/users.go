package proc

import (
	"cmp"
	"os/user"
	"strconv"
	"time"

	"cotenant/internal/base/lookup"
)

var userNames lookup.Table[int, string]

// UserName is untrusted text. A directory server can be slow or hung, so it gives the number until the name has come.
// The wait counts from the first call for that UID, so it is not paid again.
func UserName(uid int, wait time.Duration) string {
	name, _ := userNames.Get(uid, wait, askForUser)
	return cmp.Or(name, strconv.Itoa(uid))
}

func askForUser(uid int) string {
	account, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return ""
	}
	return account.Username
}
