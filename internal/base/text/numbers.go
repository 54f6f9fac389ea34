package text

import (
	"strconv"
	"strings"
)

// IfKnown spells a value, and gives "" for one that is unknown.
func IfKnown[T any](maybe interface{ Get() (T, bool) }, spell func(T) string) string {
	value, known := maybe.Get()
	if !known {
		return ""
	}
	return spell(value)
}

// Numbers gives "0,1,2,5".
func Numbers(numbers []int) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	return strings.Join(words, ",")
}

// Ranges folds 0, 1, 2, 5 into "0-2" and "5", as commands take them.
func Ranges(ascending []int) (ranges []string) {
	for len(ascending) > 0 {
		length := 1
		for length < len(ascending) && ascending[length] == ascending[0]+length {
			length++
		}
		word := strconv.Itoa(ascending[0])
		if length > 1 {
			word += "-" + strconv.Itoa(ascending[length-1])
		}
		ranges = append(ranges, word)
		ascending = ascending[length:]
	}
	return ranges
}
