package job

import "strings"

const (
	plainSuccess = "exit status 0"
	beforeDoubt  = plainSuccess + ", but "
)

// SuccessReason is the reason of a job that has succeeded. The doubt, if any, says why its work may yet not have been done.
func SuccessReason(doubt string) string {
	if doubt == "" {
		return plainSuccess
	}
	return beforeDoubt + doubt
}

// InDoubt reports whether a job has succeeded with a doubt, which its reason gives.
func InDoubt(state State, reason string) bool {
	return state == Succeeded && strings.HasPrefix(reason, beforeDoubt)
}
