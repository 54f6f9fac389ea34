package metric

import "slices"

// mostPoints bounds a curve. At that size, every other point is dropped.
const mostPoints = 256

// A Point is the Nth value that a job printed, counted from 0.
type Point struct {
	N     int64   `json:"n"`
	Value float64 `json:"value"`
}

// A series is all that is kept of one metric of one log. Its size does not depend on the log's.
type series struct {
	Reading
	// Offset is the start of the first line that has not been read.
	Offset int64 `json:"offset"`
	Count  int64 `json:"count"`
	// Points has every Stride-th value, if it was finite.
	Points []Point `json:"points"`
	Stride int64   `json:"stride"`
}

// add passes over a value that a progress bar has only drawn again.
func (s *series) add(value float64, redrawn bool) {
	if redrawn && s.Last.Known && s.Last.Value == value {
		return
	}
	s.Summary.add(value)
	if s.Last.Known && s.Count%s.Stride == 0 {
		s.Points = append(s.Points, Point{N: s.Count, Value: value})
	}
	s.Count++
	if len(s.Points) >= mostPoints {
		s.Stride *= 2
		s.Points = slices.DeleteFunc(s.Points, func(p Point) bool { return p.N%s.Stride != 0 })
	}
}

func (s *series) clone() *series {
	clone := *s
	clone.Points = slices.Clone(s.Points)
	return &clone
}

// curve ends in the last value.
func (s *series) curve() []Point {
	points := slices.Clone(s.Points)
	if s.Last.Known && (len(points) == 0 || points[len(points)-1].N < s.Count-1) {
		points = append(points, Point{N: s.Count - 1, Value: s.Last.Value})
	}
	return points
}
