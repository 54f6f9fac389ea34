package tabular

import (
	"errors"
	"strings"
	"testing"
)

func TestWhatSpreadsheetsAddIsNamed(t *testing.T) {
	for content, want := range map[string]string{
		"a,b\nx,1\ny,2\nTotal,3\n":        `t:4: "Total" looks like a row of totals`,
		"a,b\nx,1\ny,2\nGRAND TOTAL:,\n":  `t:4: "GRAND TOTAL:"`,
		"a,b\nx,1\ny,2\ntotal,3\n":        `t:4: "total"`,
		"a\n1\n2\nsum\n":                  `t:4: "sum"`,
		"a,b\nmean,1\nmax,1\nsum,1\n":     "",
		"a\nmean\nsum\n":                  "",
		"a,b\nTotal,1\nx,2\n":             "",
		"a;b\n7;8\n20.000;3.600\n":        `t:3: a is "20.000", whose point may separate thousands`,
		"a;b\n7;1.234.567\n":              "write 1234567",
		"a;b\n20.000;3.600\n0.125;1\n":    "",
		"a;b;other\n20;3;1.500\n":         "",
		"a,b\n20.000,3.600\n1.000,2.00\n": "",
	} {
		table, err := Parse("t", strings.NewReader(content))
		if err != nil {
			t.Fatal(err)
		}
		err = errors.Join(table.RefuseTotals(), table.RefuseThousandsPoints("a", "b"))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
