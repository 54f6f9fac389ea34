package job

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// Words are arguments or environment entries. They are bytes, not text, and survive JSON unchanged.
type Words []string

// A Path is a file's name. Like Words, it need not be UTF-8.
type Path string

// rawBytes carries a string that encoding/json would otherwise mend into UTF-8.
type rawBytes struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (p Path) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(p)) {
		return json.Marshal(string(p))
	}
	return json.Marshal(rawBytes{[]byte(p)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Path) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(p))
	}
	var raw rawBytes
	err := json.Unmarshal(data, &raw)
	*p = Path(raw.Base64)
	return err
}

// MarshalJSON implements json.Marshaler.
func (w Words) MarshalJSON() ([]byte, error) {
	if !slices.ContainsFunc(w, func(word string) bool { return !utf8.ValidString(word) }) {
		return json.Marshal([]string(w))
	}
	return json.Marshal(convert[Path](w))
}

// UnmarshalJSON implements json.Unmarshaler.
func (w *Words) UnmarshalJSON(data []byte) error {
	// All but a few are plain strings, which are read several times faster this way.
	if json.Unmarshal(data, (*[]string)(w)) == nil {
		return nil
	}
	var words []Path
	err := json.Unmarshal(data, &words)
	*w = convert[string](words)
	return err
}

func convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}
