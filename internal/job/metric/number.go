package metric

import (
	"bytes"
	"math"
	"strconv"

	"cotenant/internal/base/text"
)

var barCells = text.Pattern(`^%\|[█-▏#\d ]{3}`)

// parseNumber reads the number that text begins with. A unit or a percent sign after it is passed over.
func parseNumber(text []byte) (value float64, found bool) {
	const longestNumber = 64
	text = text[:min(len(text), longestNumber)]
	start := skipSign(text, 0)
	if start < len(text) && isLetter(text[start]) {
		return parseNotFinite(text[start:], text[0] == '-')
	}
	end := skipDigits(text, start)
	grouped := false
	if end > start && end-start <= 3 && text[start] != '0' {
		for end < len(text) && text[end] == ',' && skipDigits(text, end+1) == end+4 {
			end += 4
			grouped = true
		}
	}
	if end < len(text) && text[end] == '.' {
		end = skipDigits(text, end+1)
	}
	end = skipExponent(text, end)
	if isSomethingElse(text[end:]) {
		return 0, false
	}
	digits := text[:end]
	if grouped {
		digits = bytes.ReplaceAll(digits, []byte(","), nil)
	}
	value, err := strconv.ParseFloat(string(digits), 64)
	return value, err == nil
}

// isSomethingElse reports whether what follows some digits makes them a time, a date, a version or a progress bar's percentage.
func isSomethingElse(rest []byte) bool {
	if len(rest) < 2 {
		return false
	}
	goesOn := (rest[0] == '.' || rest[0] == ':' || rest[0] == '-') && isDigit(rest[1])
	return goesOn || (rest[0] == '%' && rest[1] == '|' && barCells().Match(rest))
}

func parseNotFinite(text []byte, negative bool) (value float64, found bool) {
	end := 0
	for end < len(text) && (isLetter(text[end]) || text[end] == '_') {
		end++
	}
	word := text[:end]
	switch {
	case bytes.EqualFold(word, []byte("nan")):
		return math.NaN(), true
	case !bytes.EqualFold(word, []byte("inf")) && !bytes.EqualFold(word, []byte("infinity")):
		return 0, false
	case negative:
		return math.Inf(-1), true
	}
	return math.Inf(1), true
}

func skipSign(text []byte, at int) int {
	if at < len(text) && (text[at] == '-' || text[at] == '+') {
		return at + 1
	}
	return at
}

func skipDigits(text []byte, at int) int {
	for at < len(text) && isDigit(text[at]) {
		at++
	}
	return at
}

func skipExponent(text []byte, at int) int {
	if at == len(text) || (text[at] != 'e' && text[at] != 'E') {
		return at
	}
	start := skipSign(text, at+1)
	end := skipDigits(text, start)
	if end == start {
		return at
	}
	return end
}
