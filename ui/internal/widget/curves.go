package widget

import (
	"math"
	"slices"
	"strconv"

	"cotenant/internal/job/metric"
	"cotenant/ui/internal/canvas"
	"cotenant/ui/internal/theme"
)

// A Curve is one line of a chart, with a label at its end.
type Curve struct {
	Label  string
	Style  canvas.Style
	Points []metric.Point
}

// A scale places points in a chart.
type scale struct {
	low, high float64
	lastN     int64
	// logarithmic keeps one run that has diverged from flattening the others.
	logarithmic bool
}

func scaleOf(curves []Curve) scale {
	s := scale{low: math.Inf(1), high: math.Inf(-1)}
	for _, curve := range curves {
		for _, p := range curve.Points {
			s.low = min(s.low, p.Value)
			s.high = max(s.high, p.Value)
			s.lastN = max(s.lastN, p.N)
		}
	}
	const widestLinear = 200
	s.logarithmic = s.low > 0 && s.high > max(1, widestLinear*s.low)
	return s
}

// share is from 0 at the bottom to 1 at the top. Halves cannot overflow.
func (s scale) share(value float64) float64 {
	share := (value/2 - s.low/2) / (s.high/2 - s.low/2)
	if s.logarithmic {
		share = (math.Log(value) - math.Log(s.low)) / (math.Log(s.high) - math.Log(s.low))
	}
	if math.IsNaN(share) {
		return 0.5
	}
	return share
}

func (s scale) valueAt(share float64) float64 {
	if s.logarithmic {
		return math.Pow(s.low, 1-share) * math.Pow(s.high, share)
	}
	return s.low*(1-share) + s.high*share
}

func (s scale) place(p metric.Point, plot canvas.Area) canvas.Dot {
	across := float64(p.N) / float64(max(s.lastN, 1))
	return canvas.Dot{
		X: int(math.Round(across * float64(plot.Width*canvas.DotsAcross-1))),
		Y: int(math.Round((1 - s.share(p.Value)) * float64(plot.Height*canvas.DotsDown-1))),
	}
}

// DrawCurves draws them on one scale, against how many values each job had printed. Later ones cover earlier ones.
// Each must have a point.
func DrawCurves(a canvas.Area, curves []Curve) {
	const axisWidth = 10
	labelWidth := 0
	for _, curve := range curves {
		labelWidth = max(labelWidth, len(curve.Label)+1)
	}
	plot := a.Sub(axisWidth, 0, a.Width-axisWidth-labelWidth-1, a.Height-1)
	if plot.Width < 2 || plot.Height < 2 {
		return
	}
	s := scaleOf(curves)
	s.drawAxis(a.Sub(0, 0, axisWidth, plot.Height))
	foot := a.Sub(axisWidth, plot.Height, plot.Width, 1)
	foot.Put(0, 0, theme.Faint, "1")
	if s.logarithmic {
		foot.Put(3, 0, theme.Faint, "(log scale)")
	}
	foot.WriteRight(0, theme.Faint.Text(strconv.FormatInt(s.lastN+1, 10)+" values printed"))

	for _, curve := range curves {
		from := s.place(curve.Points[0], plot)
		for _, p := range curve.Points {
			to := s.place(p, plot)
			plot.Stroke(from, to, curve.Style)
			from = to
		}
	}
	labels := a.Sub(axisWidth, 0, a.Width-axisWidth, plot.Height)
	var taken []canvas.Dot
	for _, curve := range slices.Backward(curves) {
		end := s.place(curve.Points[len(curve.Points)-1], plot)
		cell := canvas.Dot{X: end.X/canvas.DotsAcross + 1, Y: end.Y / canvas.DotsDown}
		overlaps := func(other canvas.Dot) bool {
			return other.Y == cell.Y && max(other.X-cell.X, cell.X-other.X) < labelWidth
		}
		if !slices.ContainsFunc(taken, overlaps) {
			labels.Put(cell.X, cell.Y, curve.Style, " "+curve.Label)
			taken = append(taken, cell)
		}
	}
}

func (s scale) drawAxis(a canvas.Area) {
	const rowsPerMark = 4
	for y := range a.Height {
		mark := "│"
		last := y == a.Height-1
		if last || (y%rowsPerMark == 0 && y < a.Height-2) {
			value := s.valueAt(1 - float64(y)/float64(a.Height-1))
			mark = strconv.FormatFloat(value, 'g', 3, 64) + " │"
		}
		a.WriteRight(y, theme.Faint.Text(mark))
	}
}
