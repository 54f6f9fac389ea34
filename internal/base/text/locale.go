package text

import (
	"cmp"
	"strings"
)

// InUTF8 reports whether the locale of an environment can show more than ASCII.
func InUTF8(getenv func(string) string) bool {
	locale := strings.ToLower(cmp.Or(getenv("LC_ALL"), getenv("LC_CTYPE"), getenv("LANG")))
	return strings.Contains(strings.ReplaceAll(locale, "-", ""), "utf8")
}
