package metric

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"cotenant/config"
)

// A Summary is what a job has printed of one metric. Min and Max cover the finite values.
type Summary struct {
	Last config.Maybe[float64] `json:"last"`
	Min  config.Maybe[float64] `json:"min"`
	Max  config.Maybe[float64] `json:"max"`
	// NotFinite is the last value if JSON has no number for it: nan, inf or -inf. Last is then unknown.
	NotFinite string `json:"not_finite,omitzero"`
}

func (s *Summary) add(value float64) {
	s.Last = config.Maybe[float64]{}
	switch {
	case math.IsNaN(value):
		s.NotFinite = "nan"
	case math.IsInf(value, 1):
		s.NotFinite = "inf"
	case math.IsInf(value, -1):
		s.NotFinite = "-inf"
	default:
		s.NotFinite = ""
		s.Last = config.Known(value)
		s.Min = config.Known(min(value, s.Min.Or(value)))
		s.Max = config.Known(max(value, s.Max.Or(value)))
	}
}

// String gives the last value for a table, or "" if there is none.
func (s Summary) String() string {
	if !s.Last.Known {
		return s.NotFinite
	}
	return Format(s.Last.Value)
}

// Describe gives "0.93 (from 0.1 to 0.94)".
func (s Summary) Describe() string {
	switch {
	case s.Min.Known:
		return fmt.Sprintf("%s (from %s to %s)", s, Format(s.Min.Value), Format(s.Max.Value))
	case s.NotFinite != "":
		return s.NotFinite
	}
	return "is not in its output"
}

// Format rounds a value to six digits, or to a whole number.
func Format(value float64) string {
	if size := math.Abs(value); size >= 1e5 && size < 1e12 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}

// A Reading is a summary with the rule that it was read by, as an attempt's record keeps it.
type Reading struct {
	Rule
	Summary
}

// A Named summary is one member of Summaries.
type Named struct {
	Name string
	Summary
}

// Summaries are a job's metrics, in the order in which they were asked for. In JSON they are an object.
type Summaries []Named

// Summarise gives a summary for each rule, which is empty if there is no reading by that rule.
func Summarise(rules []Rule, readings []Reading) (summaries Summaries) {
	for i, rule := range rules {
		summaries = append(summaries, Named{Name: rule.Name})
		for _, reading := range readings {
			if reading.Rule == rule {
				summaries[i].Summary = reading.Summary
			}
		}
	}
	return summaries
}

// Get gives the zero Summary for a metric that the job does not follow.
func (s Summaries) Get(name string) Summary {
	for _, named := range s {
		if named.Name == name {
			return named.Summary
		}
	}
	return Summary{}
}

// MarshalJSON implements json.Marshaler.
func (s Summaries) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(s))
	for i, named := range s {
		object, err := json.Marshal(map[string]Summary{named.Name: named.Summary})
		if err != nil {
			return nil, err
		}
		members[i] = object[1 : len(object)-1]
	}
	return []byte("{" + string(bytes.Join(members, []byte(","))) + "}"), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Summaries) UnmarshalJSON(object []byte) error {
	*s = nil
	if string(object) == "{}" {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var named Named
		named.Name, _ = key.(string)
		if err := decoder.Decode(&named.Summary); err != nil {
			return err
		}
		*s = append(*s, named)
	}
	return nil
}
