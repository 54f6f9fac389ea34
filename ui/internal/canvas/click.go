package canvas

import "slices"

// A target is a place that can be clicked.
type target struct {
	area Area
	do   func()
}

// OnClick makes the area a target until the canvas is cleared.
func (a Area) OnClick(do func()) {
	a.canvas.targets = append(a.canvas.targets, target{a, do})
}

// Click acts on the last target that was put at a position.
func (c *Canvas) Click(x, y int) {
	for _, t := range slices.Backward(c.targets) {
		if t.area.contains(x, y) {
			t.do()
			return
		}
	}
}

// ForgetClicks makes what has been drawn so far ignore the mouse.
func (c *Canvas) ForgetClicks() {
	clear(c.targets)
	c.targets = c.targets[:0]
}

func (a Area) contains(x, y int) bool {
	return x >= a.left && x < a.left+a.Width && a.row(y-a.top) != nil
}
