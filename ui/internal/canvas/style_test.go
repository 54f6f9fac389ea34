package canvas

import "testing"

func TestEveryStyleSurvivesLipGloss(t *testing.T) {
	t.Parallel()
	for style := range 2 * underline {
		if packed := Pack(style.Look()); packed != style {
			t.Errorf("style %d was packed as %d", style, packed)
		}
		var frame Canvas
		frame.Clear(3, 1).Paste(style.Look().Render("ab") + "c")
		want := [3]Cell{{Rune: 'a', Style: style}, {Rune: 'b', Style: style}, {Rune: 'c'}}
		if got := [3]Cell(frame.Row(0)); got != want {
			t.Errorf("style %d was pasted as %v", style, got)
		}
	}
}
