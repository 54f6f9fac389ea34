package cuda

import (
	"fmt"
	"testing"

	"cotenant/config"
	"cotenant/internal/testing/rig"
)

var ways = []string{"plain", "pitched", "in_stream", "from_pool", "mapped", "array", "volume", "mipmap"}

// report is what bindings.py prints: for each way, the MiB in use with 1G, with 4G, and with only the context.
func report(totalMiB int, with4G string) string {
	text := fmt.Sprint("total ", totalMiB)
	for _, way := range ways {
		text += fmt.Sprintf("\n%s 1324 %s 300", way, with4G)
	}
	return text
}

func TestNVIDIAsBindingsAreCapped(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"bindings-12", "bindings-13"} {
		for streams, perThread := range map[string]bool{"one default stream": false, "a default stream per thread": true} {
			t.Run(version+" with "+streams, func(t *testing.T) {
				t.Parallel()
				python := part(t, "python", "bin/python")
				packages := part(t, version, "lib/python3.11/site-packages")
				m := rig.New(t, 24576)
				m.Env = append(m.Env, "PYTHONPATH="+packages)
				if perThread {
					m.Env = append(m.Env, "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1") // with 0 it is on too
				}
				check := func(when, want string) {
					t.Helper()
					if got := m.Exec(python, testdata("bindings.py")); got != want {
						t.Errorf("%s:\n%s\nwant:\n%s", when, got, want)
					}
				}
				check("without the cap", report(24176, "4396"))
				counter := impose(t, m, 4*config.GiB)
				check("under the cap", report(4096, "refused"))
				reading := counter.Read()
				if reading.Refusals != len(ways) || reading.Peak != 1324*config.MiB || reading.Problem != 0 {
					t.Errorf("the counter has %+v", reading)
				}
			})
		}
	}
}
