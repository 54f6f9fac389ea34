package e2e

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

// settableClock gives the machine's processes a wall clock of their own.
func (n night) settableClock() (shiftTo func(time.Duration)) {
	library := filepath.Join(n.Dir, "clock.so")
	n.Exec("cc", "-shared", "-fPIC", "-o", library, filepath.Join(rig.Root(), "internal", "testing", "e2e", "testdata", "clock.c"))
	file, err := os.Create(filepath.Join(n.Dir, "shift"))
	n.check(err)
	n.t.Cleanup(func() { file.Close() })
	n.check(file.Truncate(8))
	n.Env = append(n.Env, "LD_PRELOAD="+library, "CLOCK_SHIFT="+file.Name())
	return func(shift time.Duration) {
		_, err := file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(shift/time.Second)), 0)
		n.check(err)
	}
}

func TestOvernightClockJumps(t *testing.T) {
	t.Parallel()
	for _, jump := range []time.Duration{72 * time.Hour, -72 * time.Hour} {
		t.Run(jump.String(), func(t *testing.T) {
			n := newNight(t, 24576, 24576)
			shiftTo := n.settableClock()
			patient, limited := n.addGated(0, "--time-limit", "1h"), n.addGated(0, "--time-limit", "2s")
			next := n.Run("add", "--retries", "1", "--", "sh", "-c", "[ $COTENANT_ATTEMPT = 2 ]")
			tonight := n.Run("add", "--not-before", "8h", "--", "true")
			n.awaitRun(patient)
			n.awaitRun(limited)
			shiftTo(jump)

			ranFor := func(id string, state job.State, code, attempts int) time.Duration {
				j := n.expect(id, state, code, attempts)
				if late := time.Until(j.EndedAt.Value); id == patient && (late-jump).Abs() > time.Hour {
					t.Fatalf("the clock did not jump: it is %v ahead", late)
				}
				return j.EndedAt.Value.Sub(j.StartedAt.Value)
			}
			if ran := ranFor(limited, job.Failed, 143, 1); ran < 2*time.Second || ran > time.Hour {
				t.Errorf("a job limited to 2s ran for %v", ran)
			}
			ranFor(next, job.Succeeded, 0, 2)
			n.open(patient)
			if ran := ranFor(patient, job.Succeeded, 0, 1); ran <= 0 || ran > time.Hour {
				t.Errorf("a job is said to have run for %v", ran)
			}
			// A time of day goes by the clock on the wall.
			if jump > 0 {
				n.expect(tonight, job.Succeeded, 0, 1)
			} else if state := n.show(tonight).State; state != job.Queued {
				t.Errorf("a job for tonight is %s", state)
			}
		})
	}
}
