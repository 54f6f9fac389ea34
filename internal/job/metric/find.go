package metric

import (
	"bytes"
	"regexp"

	"github.com/charmbracelet/x/ansi"
)

const escape = 0x1b

// A finder adds to a series the values in whole lines of output.
type finder func(s *series, lines []byte)

func newFinder(rule Rule) finder {
	if rule.Pattern == "" && rule.Name != "" {
		return byName([]byte(rule.Name))
	}
	expression, err := compile(rule.Pattern)
	if err != nil {
		return func(*series, []byte) {} // only a client that skipped Add can have stored it
	}
	return byExpression(expression)
}

func byExpression(expression *regexp.Regexp) finder {
	return func(s *series, lines []byte) {
		for len(lines) > 0 {
			end := lineEnd(lines)
			line := lines[:end]
			if bytes.IndexByte(line, escape) >= 0 {
				line = []byte(ansi.Strip(string(line)))
			}
			for _, match := range expression.FindAllSubmatch(line, -1) {
				value, found := firstNumber(match[1:])
				if found {
					s.add(value, isRedrawn(lines[end:]))
				}
			}
			lines = lines[min(end+1, len(lines)):]
		}
	}
}

func firstNumber(groups [][]byte) (value float64, found bool) {
	for _, group := range groups {
		value, found = parseNumber(bytes.TrimSpace(group))
		if found {
			break
		}
	}
	return value, found
}

func lineEnd(lines []byte) int {
	for i, b := range lines {
		if b == '\n' || b == '\r' {
			return i
		}
	}
	return len(lines)
}

// isRedrawn reports whether the line that the output begins in is drawn over, as a progress bar is.
func isRedrawn(output []byte) bool {
	const furthest = 1024 // which keeps the cost of one huge line in proportion
	near := output[:min(len(output), furthest)]
	end := output[lineEnd(near):]
	return len(end) == 0 || (end[0] == '\r' && !bytes.HasPrefix(end, []byte("\r\n")))
}

func byName(name []byte) finder {
	return func(s *series, lines []byte) {
		for at := 0; ; at++ {
			skipped := indexByEnds(lines[at:], name)
			if skipped < 0 {
				return
			}
			at += skipped
			if !startsWord(lines[:at]) || !bytes.EqualFold(lines[at:at+len(name)], name) {
				continue
			}
			rest := lines[at+len(name):]
			value, found := valueAfterName(rest)
			if found {
				s.add(value, value == s.Last.Value && isRedrawn(rest))
			}
		}
	}
}

// startsWord reports whether a name may begin after some output, so that acc is not found in val_acc or val/acc.
func startsWord(before []byte) bool {
	if len(before) == 0 {
		return true
	}
	last := before[len(before)-1]
	if isLetter(last) {
		const longestEscape = 32
		near := before[max(len(before)-longestEscape, 0) : len(before)-1]
		return bytes.HasSuffix(bytes.TrimRight(near, "0123456789;"), []byte("\x1b["))
	}
	return !isDigit(last) && last != '_' && last != '/' && last != '.' && last != '-'
}

// valueAfterName reads what follows the name in `acc=0.9`, `'acc': '0.9'`, `acc: tensor(0.9)`, `acc │ 0.9` or `acc  0.9`.
func valueAfterName(afterName []byte) (value float64, found bool) {
	rest := skipSpace(skipQuote(skipEscapes(afterName)))
	separated := len(rest) > 0 && len(rest) < len(afterName) && isSpace(afterName[len(afterName)-len(rest)-1])
	for _, sign := range []string{"=", ":", "│", "|"} {
		if len(rest) >= len(sign) && string(rest[:len(sign)]) == sign {
			return parseNumber(skipWrapper(skipQuote(skipSpace(rest[len(sign):]))))
		}
	}
	if !separated {
		return 0, false
	}
	return parseNumber(rest)
}

func skipSpace(text []byte) []byte {
	text = skipEscapes(text)
	for len(text) > 0 && isSpace(text[0]) {
		text = skipEscapes(text[1:])
	}
	return text
}

func skipEscapes(text []byte) []byte {
	for len(text) > 1 && text[0] == escape && text[1] == '[' {
		text = bytes.TrimLeft(text[2:], "0123456789;")
		text = text[min(1, len(text)):]
	}
	return text
}

// skipQuote allows for JSON within a string of JSON.
func skipQuote(text []byte) []byte {
	switch {
	case len(text) > 0 && (text[0] == '"' || text[0] == '\''):
		return text[1:]
	case len(text) > 1 && text[0] == '\\' && text[1] == '"':
		return text[2:]
	}
	return text
}

// skipWrapper enters tensor(0.9), tensor([0.9]) or np.float64(0.9).
func skipWrapper(text []byte) []byte {
	if len(text) == 0 || !isLetter(text[0]) {
		return text
	}
	const longestWrapper = 20
	for i, b := range text[:min(len(text), longestWrapper)] {
		if b == '(' {
			return bytes.TrimPrefix(text[i+1:], []byte("["))
		}
		if !isLetter(b) && !isDigit(b) && b != '.' {
			break
		}
	}
	return text
}

func isSpace(b byte) bool  { return b == ' ' || b == '\t' }
func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }
