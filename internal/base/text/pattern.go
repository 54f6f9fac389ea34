package text

import (
	"regexp"
	"sync"
)

// Pattern compiles a regular expression at its first use. Compiled at start-up, it would cost every command time, and every supervisor memory.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
