package job

import (
	"fmt"
	"slices"
	"strings"
)

// slips remarks on what is allowed, but is far more often a habit or an accident.
func (s Spec) slips(c Context) (remarks []string) {
	remarks = s.backgroundRemarks(c)
	if slices.ContainsFunc(s.Command, isTypeset) {
		remarks = append(remarks, "the command holds a no-break space or a long dash, as text from a document does: if it fails, type those again")
	}
	if s.Util.Value > 0 && s.Util.Value < 1 {
		remarks = append(remarks, fmt.Sprintf("--util is in percent: for %g of a GPU, write --util %.4g", s.Util.Value, 100*s.Util.Value))
	}
	return remarks
}

// isTypeset finds the spaces and the dashes before flags that word processors put in.
func isTypeset(word string) bool {
	return strings.Contains(word, "\u00a0") || slices.ContainsFunc(strings.Fields(word), func(field string) bool {
		flag := strings.TrimLeft(field, "\u2013\u2014")
		return flag != field && flag != ""
	})
}
