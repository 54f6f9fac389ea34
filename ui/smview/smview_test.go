package smview_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

var paper = []string{"kernels", "place", "--arch", "sm_75", "--sms", "68", "--kernel", "67x512", "--kernel", "8x33"}

func open(m *rig.Machine) *rig.Terminal {
	term := m.Terminal(rig.Window{}, append(slices.Clone(paper), "--interactive")...)
	term.Await("B 8x33", "q quit")
	return term
}

func TestArrowsWalkOverTheCliff(t *testing.T) {
	t.Parallel()
	term := open(rig.New(t))
	term.Await("no SM is shared", "Cliff: with 32 threads")
	term.Type(rig.Left)
	term.Await("B 8x32", "A and B share 7 SMs", "B·B·B·B·B·B·B··", "^ ^ ^ ^ ^ ^ ^")
	term.Type(rig.Up)
	term.Await("B 9x32", "share 8 SMs")
	term.Type(rig.Right, rig.Right, rig.Down, rig.Tab, rig.PageUp)
	term.Await("B 8x64", "▸ A 135x512")
	term.Type("q")
	if status := term.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	term.Await("cotenant kernels place --arch sm_75 --sms 68 --kernel 135x512 --kernel 8x64")
}

func TestEveryOtherKey(t *testing.T) {
	t.Parallel()
	term := open(rig.New(t))
	term.Type("rrRssS")
	term.Await("B 8x33,regs=40,smem=1024")
	term.Type("c")
	term.Await("Most-room", "Round-robin", "Cliff")
	term.Type("a")
	term.Await("▸ C 8x33,regs=40")
	term.Type("xxx")
	term.Await("▸ A 67x512", "Not changed: a launch has at least one kernel")
	term.Type(rig.PageUp, rig.PageUp, "w")
	term.Await("blocks 136-202 wait for wave 2", "wave 2 of 2")
	term.Type("?")
	term.Await("PgUp PgDn", "not run time")
	term.Type(" ")
	term.Await("wave 2 of 2")
}

func TestAnImpossibleChangeIsRefused(t *testing.T) {
	t.Parallel()
	term := open(rig.New(t))
	term.Type(rig.Tab, strings.Repeat("r", 13))
	term.Await("A 67x512,regs=128", "Not changed: kernel A (67x512,regs=136) cannot be launched")
}

func TestItFollowsTheWindow(t *testing.T) {
	t.Parallel()
	term := open(rig.New(t))
	term.Resize(44, 40)
	term.Await("   SM 34", "q quit")
	term.Resize(44, 6)
	term.Await("too small", "q quit")
	term.Resize(220, 30)
	term.Await("AA AA AA BB")
}

func TestColourAndUnicodeOnlyWhereTheyAreWanted(t *testing.T) {
	t.Parallel()
	colour := regexp.MustCompile(`\x1b\[[0-9;]*3[1-7]m`)
	unicode := regexp.MustCompile(`[^\x00-\x7f]`)
	for _, setting := range []string{"NO_COLOR=", "NO_COLOR=1", "LC_ALL=C"} {
		m := rig.New(t)
		m.Env = append(m.Env, setting)
		raw := open(m).Raw()
		if colour.MatchString(raw) == (setting == "NO_COLOR=1") || unicode.MatchString(raw) == (setting == "LC_ALL=C") {
			t.Errorf("with %s: %q", setting, raw)
		}
	}
}
