package keeper

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/internal/job"
)

// BenchmarkAttachWithoutContainers is what every other job pays at its launch.
func BenchmarkAttachWithoutContainers(b *testing.B) {
	c := job.Context{Dir: job.Path(b.TempDir())}
	for name, text := range map[string]string{
		"train.py": strings.Repeat("loss = model(batch).mean()\n", 1000),
		"run.sh":   strings.Repeat("python train.py --out ./runs --seed 1\n", 50),
	} {
		if err := os.WriteFile(filepath.Join(string(c.Dir), name), []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	for _, line := range []string{"true", "python train.py", "bash run.sh"} {
		b.Run(line, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				attached, err := Attach(strings.Fields(line), c, Plan{})
				if err != nil || attached.Env != nil {
					b.Fatal(attached, err)
				}
			}
		})
	}
}
