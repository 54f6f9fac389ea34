package memcap

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"cotenant/internal/testing/rig"
)

// With this variable, the test binary is the side that answers.
const answererVariable = "COTENANT_TEST_ANSWERER"

// answerForEver ends only when it is killed, or when the test's end of its input closes.
func answerForEver(address Address) {
	counter, err := Open(address)
	if err != nil {
		panic(err)
	}
	go refuseAll(context.Background(), counter)
	_, _ = os.Stdin.Read(make([]byte, 1))
	os.Exit(0)
}

// answerAndDie runs one answering process after another, and kills each soon after its first answers.
func answerAndDie(ctx context.Context, counter *Counter) (deaths int, err error) {
	for ; ctx.Err() == nil; deaths++ {
		answerer := exec.Command(os.Args[0])
		answerer.Env = []string{answererVariable + "=" + string(counter.Address())}
		_, err = answerer.StdinPipe()
		if err != nil {
			return deaths, err
		}
		enough := counter.Read().Refusals + 100
		err = answerer.Start()
		if err != nil {
			return deaths, err
		}
		rig.Poll(func() bool { return ctx.Err() != nil || counter.Read().Refusals >= enough })
		_ = answerer.Process.Kill()
		_ = answerer.Wait()
	}
	return deaths, nil
}

// The GPU has exactly the cap, so the driver itself counts each time that the cap is passed.
func TestStress(t *testing.T) {
	t.Parallel()
	const limit = 8 * gib
	kills := 60
	if os.Getenv("COTENANT_LONG") != "" {
		kills = 3000
	}
	for name, flavour := range map[string]flavour{"plain": plain, "address": addressSanitised, "thread": threadSanitised} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, flavour, limit, Options{Limit: limit})
			program := compile(t, "stress", flavour.flags...)
			ctx, stop := context.WithCancel(t.Context())
			deaths := make(chan int, 1)
			go func() {
				count, err := answerAndDie(ctx, j.Counter)
				if err != nil {
					t.Error(err)
				}
				deaths <- count
			}()
			t.Cleanup(func() {
				count := <-deaths
				t.Logf("%d answering processes were killed", count)
				if count < 2 {
					t.Error("none was killed while the job ran")
				}
			})

			began := time.Now()
			said := j.run(j.env, program, fmt.Sprint(int64(limit/mib)), fmt.Sprint(kills))
			stop()
			t.Logf("%d kills in %s: %s", kills, time.Since(began), said)
			var did struct{ Allocations, Refusals, Forks int }
			must(t, json.Unmarshal([]byte(said), &did))
			if did.Allocations == 0 || did.Refusals == 0 || did.Forks == 0 {
				t.Errorf("the job did not do all that it should: %s", said)
			}
			failures := j.driverFailures()
			reading := j.Read()
			if failures > 0 || reading.Peak != limit || reading.Lapses > 0 {
				t.Errorf("the cap was passed %d times; %+v", failures, reading)
			}
			j.expectUsed(0)
		})
	}
}
