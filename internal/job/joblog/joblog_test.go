package joblog

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"cotenant/config"
)

func write(t testing.TB, limit config.Bytes, chunks ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "1", "1.log")
	w := NewWriter(path, limit)
	for _, chunk := range chunks {
		_, _ = w.Write([]byte(chunk))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string, options Options) string {
	t.Helper()
	var out strings.Builder
	if err := Copy(&out, path, options); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func sizeOnDisk(path string) (size int) {
	_ = filepath.Walk(filepath.Dir(path), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += int(info.Size())
		}
		return err
	})
	return size
}

func TestProgressBarsCollapse(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"plain":     {"a\n\nb\n", "a\n\nb\n"},
		"crlf":      {"a\r\nb\r\n", "a\nb\n"},
		"tqdm":      {"go\n\r  0%|   |\r 50%|█▌ |\r100%|███|\ndone", "go\n100%|███|\ndone"},
		"shorter":   {"abcdef\rxy\n", "xycdef\n"},
		"erased":    {"abcdef\r\x1b[Kxy\nabc\x1b[2K\rz\n", "xy\nz\n"},
		"keras":     {"1/2\b\b\b2/2\n", "2/2\n"},
		"colours":   {"\x1b[31m10%\x1b[0m\r\x1b[32m99%\x1b[0m\n", "\x1b[32m99%\x1b[0m\n"},
		"nested":    {"\rout 0\n\rin 0\x1b[A\n\rin 1\x1b[A\rout 1\n\rin 2\x1b[A\n\n", "out 1\nin 2\n"},
		"not utf-8": {"caf\xe9\n\xff", "caf\xe9\n\xff"},
	} {
		path := write(t, config.MiB, c.output)
		if got := read(t, path, Options{}); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		want := strings.Split(strings.TrimSuffix(c.want, "\n"), "\n")
		if got, err := Tail(path, 9); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: the tail is %q, %v", name, got, err)
		}
		if got := read(t, path, Options{Raw: true}); got != c.output {
			t.Errorf("%s: raw is %q", name, got)
		}
	}
}

func TestTerminalGetsOnlyColoursAndTabs(t *testing.T) {
	path := write(t, config.MiB, "\x1b]0;title\a\x1b[2Ja\t\x1b[1;31mb\x07\x1b[>4;2m")
	if got, want := read(t, path, Options{Width: 80}), "a\t\x1b[1;31mb?\x1b[m\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMissingLogIsEmpty(t *testing.T) {
	path := filepath.Join(t.TempDir(), "none")
	lines, err := Tail(path, 5)
	if len(lines) > 0 || err != nil || LastLine(path) != "" || read(t, path, Options{Tail: config.Known(3)}) != "" {
		t.Errorf("got %q, %v", lines, err)
	}
}

func TestCapKeepsTheStartAndTheEnd(t *testing.T) {
	const limit = 4096
	rapid.Check(t, func(r *rapid.T) {
		var chunks []string
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 1500), 0, 20).Draw(r, "sizes") {
			chunks = append(chunks, strings.Repeat(strconv.Itoa(i%10), size)+rapid.SampledFrom([]string{"", "\n"}).Draw(r, "end"))
		}
		whole := strings.Join(chunks, "")
		path := write(t, limit, chunks...)
		got := read(t, path, Options{Raw: true})
		start, rest, cut := strings.Cut(got, "[cotenant: ")
		_, end, _ := strings.Cut(rest, "]\n")
		switch {
		case sizeOnDisk(path) > limit:
			r.Fatalf("the log takes %d bytes", sizeOnDisk(path))
		case len(whole) <= limit && got != whole:
			r.Fatalf("a log within its limit lost something: %q", got)
		case len(whole) > limit && (!cut || !strings.HasPrefix(whole, strings.TrimSuffix(start, "\n")) || !strings.HasSuffix(whole, end)):
			r.Fatalf("got %q", got)
		case cut && len(start)+len(end) < limit*7/8:
			r.Fatalf("only %d and %d bytes were kept", len(start), len(end))
		}
		n := rapid.IntRange(0, 6).Draw(r, "n")
		lines := slices.Collect(strings.Lines(got))
		want := strings.Join(lines[max(0, len(lines)-n):], "")
		tail, err := Tail(path, n)
		if copied := read(t, path, Options{Tail: config.Known(n)}); copied != want || err != nil || strings.Join(tail, "\n") != strings.TrimSuffix(want, "\n") {
			r.Fatalf("the last %d lines are %q and %q (%v), want %q", n, copied, tail, err, want)
		}
		if err := errors.Join(os.RemoveAll(path), os.RemoveAll(path+segmentsSuffix)); err != nil {
			r.Fatal(err)
		}
	})
}

func TestTailReachesPastALongProgressBar(t *testing.T) {
	path := write(t, config.GiB, "loading\n", strings.Repeat("\r 10%|█    |", 200_000), "\r 99%|█████|\n \n")
	if got, err := Tail(path, 3); err != nil || !slices.Equal(got, []string{"loading", " 99%|█████|", " "}) {
		t.Errorf("got %q, %v", got, err)
	}
	if got := LastLine(path); got != "99%|█████|" {
		t.Errorf("the last line is %q", got)
	}
}

func TestTailIsBoundedWithoutNewlines(t *testing.T) {
	path := write(t, config.GiB, "x")
	if err := os.Truncate(path, 1<<40); err != nil {
		t.Fatal(err)
	}
	if got, err := Tail(path, 10); err != nil || len(got) != 1 || len(got[0]) > longestRow {
		t.Errorf("got %d lines, %v", len(got), err)
	}
}

func TestFollowSurvivesRotation(t *testing.T) {
	const count = 30_000
	path := filepath.Join(t.TempDir(), "1.log")
	var ended atomic.Bool
	go func() {
		w := NewWriter(path, 64*config.KiB)
		for i := range count {
			fmt.Fprintln(w, i)
		}
		w.Close()
		ended.Store(true)
	}()
	var out strings.Builder
	if err := Follow(t.Context(), &out, path, Options{}, ended.Load); err != nil {
		t.Fatal(err)
	}
	last := -1
	gap := false
	for line := range strings.Lines(out.String()) {
		number, err := strconv.Atoi(strings.TrimSpace(line))
		if err != nil {
			gap = gap || strings.Contains(line, "left out")
			continue
		}
		if number != last+1 && (!gap || number <= last) {
			t.Fatalf("%d follows %d", number, last)
		}
		last = number
		gap = false
	}
	if last != count-1 {
		t.Errorf("the last line is %d", last)
	}
}

func TestFollowRedrawsABarOnATerminal(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1.log")
	w := NewWriter(path, config.MiB)
	steps := []string{"a\n10%", "", "\r50%", "\r99%\n"}
	defer w.Close()
	var out strings.Builder
	err := Follow(t.Context(), &out, path, Options{Width: 80}, func() bool {
		fmt.Fprint(w, steps[0])
		steps = steps[1:]
		return len(steps) == 0
	})
	if want := "a\n10%\r\x1b[K50%\r\x1b[K99%\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestFullDiskLosesOutputAndSaysSo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1.log")
	w := NewWriter(path, config.MiB)
	fmt.Fprint(w, "before")
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	disk := w.file
	w.file = full
	for range 2 {
		if n, err := w.Write(make([]byte, 1024)); n != 1024 || err != nil {
			t.Fatalf("the job saw %d, %v", n, err)
		}
	}
	w.file = disk
	fmt.Fprint(w, "after\n")
	want := "before\n[cotenant: 2K of output could not be written to the log: no space left on device]\nafter\n"
	if err := w.Close(); err != nil || read(t, path, Options{}) != want {
		t.Errorf("got %q, %v", read(t, path, Options{}), err)
	}
}

func FuzzScreenIgnoresWhereWritesAreCut(f *testing.F) {
	f.Add([]byte("\x1b[31m█▌\x1b[0m\rab\b\x1b[K\n\x1b[2Ac\x1b]0;t\a\xe2"), 3)
	f.Fuzz(func(t *testing.T, output []byte, size int) {
		render := func(size int) string {
			var out bytes.Buffer
			p := newPrinter(&out, Options{Width: 80})
			for chunk := range slices.Chunk(output, size) {
				_, _ = p.Write(chunk)
			}
			_ = p.finish()
			return out.String()
		}
		if whole, cut := render(len(output)+1), render(max(1, size%9)); whole != cut && len(output) < longestRow {
			t.Errorf("%q, but in pieces %q", whole, cut)
		}
	})
}

func BenchmarkTail(b *testing.B) {
	chunk := strings.Repeat("epoch 31/90  loss 0.1234  lr 0.001  12.3 it/s  eta 1:02:03 ....\n", 1<<14)
	for _, size := range []config.Bytes{config.MiB, config.GiB} {
		path := write(b, size, slices.Repeat([]string{chunk}, int(size)/len(chunk))...)
		b.Run(size.String(), func(b *testing.B) {
			for b.Loop() {
				if lines, _ := Tail(path, 50); len(lines) != 50 {
					b.Fatal(len(lines))
				}
			}
		})
	}
}
