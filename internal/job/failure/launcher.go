package failure

import (
	"slices"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
)

// setsGPUs finds the variable set to plain numbers, in a shell or in Python, outside a comment.
var setsGPUs = text.Pattern(`(?m)^[^#\n]*\bCUDA_VISIBLE_DEVICES["'\]]* *[=:] *["']?(\d+(?:,\d+)*)`)

// OtherGPUs finds where a launcher's source picks GPUs, of which some are not the job's own.
func OtherGPUs(source string, own []int) (picked string, found bool) {
	for _, match := range setsGPUs().FindAllStringSubmatch(source, -1) {
		for number := range strings.SplitSeq(match[1], ",") {
			index, _ := strconv.Atoi(number)
			if !slices.Contains(own, index) {
				return match[1], true
			}
		}
	}
	return "", false
}
