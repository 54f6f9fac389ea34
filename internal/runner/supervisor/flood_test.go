package supervisor

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"cotenant/config"
	"cotenant/internal/runner"
)

func TestFloodIsKeptWholeAndInOrder(t *testing.T) {
	t.Parallel()
	const lines = 1_000_000
	l := prepare(t, "seq", strconv.Itoa(lines))
	l.order.LogSize = 32 * config.MiB
	l.order.Output = "copy"
	l.start().expect(runner.Finished, 0)
	var want []byte
	for n := range int64(lines) {
		want = append(strconv.AppendInt(want, n+1, 10), '\n')
	}
	if l.log() != string(want) || l.read("copy") != strings.TrimSpace(string(want)) {
		t.Errorf("of %d bytes, the log has %d and the copy %d", len(want), len(l.log()), len(l.read("copy")))
	}
}

func TestOnlyAFloodGetsAWidePipe(t *testing.T) {
	t.Parallel()
	for every, wantWide := range map[time.Duration]bool{floodWindow / 100: true, floodWindow / 2: false} {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			t.Fatal(err)
		}
		f := flood{pipe: ends[0]}
		for i := range 20 {
			f.count(floodSize/8, time.Unix(1, 0).Add(time.Duration(i)*every))
			f.gather()
		}
		size, err := unix.FcntlInt(uintptr(ends[0]), unix.F_GETPIPE_SZ, 0)
		if err != nil || (size == widePipe) != wantWide {
			t.Errorf("with output every %v, the pipe holds %d bytes (%v)", every, size, err)
		}
		unix.Close(ends[0])
		unix.Close(ends[1])
	}
}
