package config

import "encoding/json"

// Maybe is a value that can be unknown. The zero Maybe is unknown, and is null in JSON.
type Maybe[T any] struct {
	Value T
	Known bool
}

// Known wraps a value that is known.
func Known[T any](value T) Maybe[T] { return Maybe[T]{value, true} }

// Get returns the value and whether it is known.
func (m Maybe[T]) Get() (T, bool) { return m.Value, m.Known }

// Or returns the value, or otherwise when it is unknown.
func (m Maybe[T]) Or(otherwise T) T {
	if m.Known {
		return m.Value
	}
	return otherwise
}

// MarshalJSON implements json.Marshaler.
func (m Maybe[T]) MarshalJSON() ([]byte, error) {
	if !m.Known {
		return []byte("null"), nil
	}
	return json.Marshal(m.Value)
}

// UnmarshalJSON implements json.Unmarshaler.
func (m *Maybe[T]) UnmarshalJSON(data []byte) error {
	*m = Maybe[T]{Known: string(data) != "null"}
	if !m.Known {
		return nil
	}
	return json.Unmarshal(data, &m.Value)
}
