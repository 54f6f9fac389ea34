package api

import "cotenant/config"

// UnlessZero is for a record's field whose zero means unknown, which JSON gives as null.
func UnlessZero[T comparable](value T) config.Maybe[T] {
	var zero T
	return config.Maybe[T]{Value: value, Known: value != zero}
}
