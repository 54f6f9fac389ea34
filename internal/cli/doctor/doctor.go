// Package doctor checks that a machine can run cotenant well, and gives the cure for whatever it cannot.
package doctor

import (
	"fmt"
	"io"
	"strings"

	"cotenant/internal/base/text"
)

// A Result is how a check came out.
type Result string

// The results. A warning costs a feature or some safety, and a problem stops jobs from running.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Problem Result = "problem"
)

// A Check is one fact about the machine. Its Cure is empty when there is nothing to do.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Cure   string `json:"cure"`
}

func fine(name, format string, args ...any) Check {
	return Check{Name: name, Result: OK, Detail: fmt.Sprintf(format, args...)}
}

// fromMessage splits a message that reads "cause; cure", or else "cause: cure".
func fromMessage(name string, result Result, message string) Check {
	cause, cure, found := strings.Cut(message, "; ")
	if !found {
		cause, cure, _ = strings.Cut(message, ": ")
	}
	return Check{name, result, cause, cure}
}

// Write prints the checks as text to paste into a bug report.
func Write(w io.Writer, checks []Check) error {
	var rows [][]string
	for _, c := range checks {
		rows = append(rows, []string{string(c.Result), c.Name, c.Detail})
		if c.Cure != "" {
			rows = append(rows, []string{"", "", "cure: " + c.Cure})
		}
	}
	return text.Table(w, rows, 0)
}
