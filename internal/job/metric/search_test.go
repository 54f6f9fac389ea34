package metric

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"cotenant/config"
)

func TestANameIsFoundAtAnyPlace(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	const letters = "lLsSkmrt \xec\xf3" // with their neighbours, and with their top bit set
	for range 5000 {
		name := []byte([]string{"l", "Ls", "loss", "l" + strings.Repeat("o", 40) + "s"}[random.IntN(4)])
		text := make([]byte, random.IntN(150))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		want := -1
		for at := len(text) - len(name); at >= 0; at-- {
			end := at + len(name)
			if bytes.EqualFold(text[at:at+1], name[:1]) && bytes.EqualFold(text[end-1:end], name[len(name)-1:]) {
				want = at
			}
		}
		got := indexByEnds(text, name)
		if got != want {
			t.Fatalf("%s in %q: got %d, want %d", name, text, got, want)
		}
	}
}

func BenchmarkReadALog(b *testing.B) {
	const size = 64 << 20
	lines := strings.Repeat("[rank 0] step 12345 loaded a batch of 256 samples from shard 17, in 0.0123 s; the queue has 8 more\n", 9)
	path, w := newLog(b, config.GiB)
	var output []byte
	for step := 0; len(output) < size; step++ {
		output = fmt.Appendf(output, "%sstep %d loss=%.3f %-75s\n", lines, step, float64(step)/8, "lr=0.001")
	}
	_, _ = w.Write(output)
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		read(b, Open(path), "loss", true)
	}
}
