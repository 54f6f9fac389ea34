package sweep

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A span is one item of a list of values: a text, or a range that has not been spelled out yet.
type span struct {
	text               string
	first, step, count int64 // in units of the last decimal place
	decimals, width    int
}

// parseValues reads a list such as "a,b", "1..5", "0..1..0.25" or "[1,2],[3,4]".
func parseValues(list string) ([]span, error) {
	items, err := splitList(list)
	if err != nil {
		return nil, err
	}
	spans := make([]span, len(items))
	for i, item := range items {
		bounds := strings.Split(item, "..")
		switch {
		case item == "":
			return nil, errors.New(`a value is missing: list them as a,b,c or 1..5, and write "" for an empty one`)
		case item == `""`:
			spans[i] = span{count: 1}
		case len(bounds) > 1 && isNumber(bounds[0]) && (bounds[1] == "" || isNumber(bounds[1])):
			spans[i], err = parseRange(bounds)
			if err != nil {
				return nil, fmt.Errorf("the range %s %w", item, err)
			}
		default:
			spans[i] = span{text: item, count: 1}
		}
	}
	return spans, nil
}

// splitList cuts at commas, but for those in brackets or after a backslash.
func splitList(list string) (items []string, err error) {
	var item strings.Builder
	depth := 0
	for i := 0; i < len(list); i++ {
		c := list[i]
		switch {
		case c == '\\' && i+1 < len(list) && strings.IndexByte(",([{", list[i+1]) >= 0:
			i++
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth = max(0, depth-1)
		case c == ',' && depth == 0:
			items = append(items, strings.TrimSpace(item.String()))
			item.Reset()
			continue
		}
		item.WriteByte(list[i])
	}
	if depth > 0 {
		return nil, errors.New("a bracket is not closed, so it is unclear where a value ends: close it, or put a backslash before it")
	}
	return append(items, strings.TrimSpace(item.String())), nil
}

func isNumber(s string) bool {
	_, err := strconv.ParseFloat(s, 64)
	return (err == nil || errors.Is(err, strconv.ErrRange)) && strings.ContainsAny(s, "0123456789")
}

// parseRange counts in whole units, so that 0.1..0.3..0.1 ends at exactly 0.3.
func parseRange(bounds []string) (span, error) {
	const mostDigits = 18 // so that a difference fits an int64
	var s span
	for _, bound := range bounds {
		_, fraction, _ := strings.Cut(bound, ".")
		s.decimals = max(s.decimals, len(fraction))
	}
	if len(bounds) == 2 && s.decimals > 0 {
		return s, errors.New("needs a step, as in 0.1..0.5..0.1")
	}
	units := []int64{0, 0, 1}
	for i, bound := range bounds {
		whole, fraction, _ := strings.Cut(bound, ".")
		digits := whole + fraction + strings.Repeat("0", s.decimals-len(fraction))
		n, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || i >= len(units) || len(digits) > mostDigits || !isNumber(bound) {
			return s, fmt.Errorf("is not FIRST..LAST or FIRST..LAST..STEP, in plain numbers of at most %d digits", mostDigits)
		}
		units[i] = n
		if i < 2 && s.decimals == 0 && len(whole) > 1 && whole[0] == '0' {
			s.width = max(s.width, len(whole))
		}
	}
	s.first = units[0]
	s.step = max(units[2], -units[2])
	if s.step == 0 {
		return s, errors.New("has a step of zero")
	}
	if units[1] < s.first {
		s.step = -s.step
	}
	s.count = (units[1]-s.first)/s.step + 1
	return s, nil
}

func (s span) value(i int64) string {
	if s.step == 0 {
		return s.text
	}
	n := s.first + i*s.step
	if s.decimals == 0 {
		return fmt.Sprintf("%0*d", s.width, n)
	}
	digits := fmt.Sprintf("%0*d", s.decimals+1, max(n, -n))
	if n < 0 {
		digits = "-" + digits
	}
	point := len(digits) - s.decimals
	return digits[:point] + "." + digits[point:]
}
