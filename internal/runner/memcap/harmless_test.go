package memcap

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

// expectUncapped has a process take more than the limit of 1G, see the whole GPU, and give the memory back.
func expectUncapped(p *puppet) {
	p.t.Helper()
	for _, name := range []string{"plain", "async", "physical", "array"} {
		key := ways[name].try(p, success)
		ways[name].free(p, key)
	}
	taken := p.taken()
	if taken != ContextSize {
		p.t.Errorf("%s is still taken", taken)
	}
}

func TestWithoutItsCounterAJobIsNotCapped(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: gib})
	gone, err := Create(Options{})
	must(t, err)
	gone.Close()
	id, _, _ := strings.Cut(string(j.Address()), ":")
	env := j.env
	for _, address := range []string{"unset", "", ":", "what", id, id + ":", id + ":123", "-1:0", strings.Repeat("9", 99) + ":f", string(gone.Address())} {
		j.env = with(env, addressVariable, address)
		if address == "unset" {
			j.env = without(env, addressVariable)
		}
		p := j.open()
		expectUncapped(p)
		p.kill()
		_, err = Open(Address(address))
		if err == nil || j.Read().Joined {
			t.Errorf("%q reached a counter", address)
		}
	}
	_, err = Open(gone.Address())
	if !errors.Is(err, ErrGone) {
		t.Errorf("a counter that is gone gave %v", err)
	}
}

func TestADamagedCounterLetsCallsThrough(t *testing.T) {
	t.Parallel()
	fill := func(value byte) func(*Counter) {
		return func(c *Counter) { copy(c.segment, slices.Repeat([]byte{value}, len(c.segment))) }
	}
	damages := map[string]func(*Counter){
		"zeros": fill(0), "ones": fill(0xff), "text": fill('a'), "small bytes": fill(1),
		"one count": func(c *Counter) {
			c.shared.slotsUsed.Store(2)
			c.shared.shares[0][1].held.Store(0x4141414141414141)
		},
	}
	for name, damage := range damages {
		for _, when := range []string{"before it starts", "as it runs", "as it waits"} {
			t.Run(name+" "+when, func(t *testing.T) {
				t.Parallel()
				j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib, Patience: time.Hour})
				if when == "before it starts" {
					damage(j.Counter)
				}
				p := j.open()
				if when == "as it runs" {
					damage(j.Counter)
				}
				if when == "as it waits" {
					p.begin("cuMemAlloc_v2", output, gib)
					j.awaitRequest()
					damage(j.Counter)
					p.do("cuMemFree_v2", p.finish(success)[0])
				}
				expectUncapped(p)
				j.expectProblem(Damaged)
				j.SetLimit(gib)
			})
		}
	}
}

func TestWhatTheCapCannotCountPassesThroughAndSaysWhy(t *testing.T) {
	t.Parallel()
	for problem, cause := range map[Problem]func(*cappedJob){
		OtherRelease: func(j *cappedJob) { j.shared.version++ },
		OtherGPU:     func(j *cappedJob) { j.env = with(j.env, "CUDA_VISIBLE_DEVICES", uuidOf(1)) },
		NoSlot: func(j *cappedJob) {
			living := j.start()
			living.do("cuInit", 0)
			living.do("cuDevicePrimaryCtxRetain", output, 0)
			living.do("cuDevicePrimaryCtxRelease_v2", 0)
			for i := range j.shared.slots {
				j.shared.slots[i].life.Store(j.shared.slots[0].life.Load())
			}
		},
	} {
		t.Run(problem.String(), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib, Shown: gib})
			cause(j)
			p := j.open()
			expectUncapped(p)
			j.expectProblem(problem)
			if p.do("cuMemGetInfo_v2", 0, output) != uint64(24*gib) {
				t.Error("it is shown a smaller GPU")
			}
		})
	}
}

func TestAnotherLibraryWithTheDriversNamesGetsItsCalls(t *testing.T) {
	t.Parallel()
	j := newJob(t, plain, 24*gib, Options{Limit: gib})
	program := compile(t, "linked", compile(t, "impostor", "-shared", "-fPIC"), "-Wl,--no-as-needed", "-l:libcuda.so.1")
	got := j.run(j.env, program)
	if got != fmt.Sprint(success) || j.Read().Joined {
		t.Errorf("it got %s; %+v", got, j.Read())
	}
}

func TestADriverThatLacksWhatTheCapNeedsGetsItsCalls(t *testing.T) {
	t.Parallel()
	j := newJob(t, plain, 24*gib, Options{Limit: gib})
	driver := compile(t, "impostor", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
	got := j.run(Environment(with(j.bare, "LD_PRELOAD", driver), j.library, j.Address()), compile(t, "linked", "-l:libcuda.so.1"))
	if got != fmt.Sprint(success) {
		t.Errorf("it got %s", got)
	}
	j.expectProblem(UnknownDriver)
}

func TestMemoryThatWasFreedOutOfSightCountsOnce(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, addressSanitised, Options{Limit: 4 * gib})
	p := j.open()
	// The driver's two calls lie as far apart in every process.
	j.env = j.bare
	bare := j.start()
	p.functions["unseen free"] = p.function("cuInit") + bare.function("cuMemFree_v2") - bare.function("cuInit")

	p.do("unseen free", p.do("cuMemAlloc_v2", output, gib))
	j.expectUsed(ContextSize + gib)
	p.do("cuMemAlloc_v2", output, 2*gib) // at the same address
	j.expectCount(p, 2*gib)
}

func TestTheSlotsOfTheDeadServeAgain(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	p := j.start()
	for range maxProcesses + 10 {
		p.ask("fork")
		p.openContext()
		p.ask("exit")
		clear(p.functions) // each child loads the driver
	}
	j.expectUsed(0)
	if j.Read().Peak > 3*ContextSize || j.Read().Refusals > 0 {
		t.Errorf("%+v", j.Read())
	}
}

func TestChildrenThatOutliveTheJobGoOn(t *testing.T) {
	t.Parallel()
	j := newJob(t, addressSanitised, 24*gib, Options{Limit: gib, Patience: 50 * time.Millisecond})
	counted := j.open()
	late := j.start()
	j.Close()
	expectUncapped(counted)
	counted.kill()

	_, err := Open(j.Address())
	if !errors.Is(err, ErrGone) {
		t.Errorf("the counter outlasts its last process: %v", err)
	}
	late.openContext()
	expectUncapped(late)
}

func TestOtherProgramsRunAsTheyDid(t *testing.T) {
	t.Parallel()
	const source = "internal/runner/memcap/testdata/bystander.c"
	compilers := map[string][]string{
		"plain":            {"gcc"},
		"AddressSanitizer": {"gcc", "-fsanitize=address"},
		"ThreadSanitizer":  {"gcc", "-fsanitize=thread"},
		"LeakSanitizer":    {"gcc", "-fsanitize=leak"},
		"static":           {"gcc", "-static"},
		"musl":             {"musl-gcc"},
	}
	// Most arm64 processors run no 32-bit programs.
	if runtime.GOARCH == "amd64" {
		compilers["32-bit"] = []string{"gcc", "-m32"}
	}
	for name, command := range compilers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needsCompiler(t, command)
			j := newJob(t, plain, gib, Options{})
			program := rig.Compile(t, command[0], source, command[1:]...)
			want := j.run(j.bare, program)
			// A job's script may set the sanitiser's options itself.
			for _, env := range []job.Words{j.env, with(j.env, asanVariable, "detect_leaks=1")} {
				got := j.run(env, program)
				if name == "32-bit" {
					var warning string
					warning, got, _ = strings.Cut(got, "\n")
					if !strings.HasSuffix(warning, "ignored.") {
						t.Errorf("the loader said %q", warning)
					}
				}
				if got != want {
					t.Errorf("it printed\n%s\nand without the library\n%s", got, want)
				}
			}
		})
	}
}

func needsCompiler(t *testing.T, command []string) {
	probe := exec.Command(command[0], append(command[1:], "-x", "c", "-", "-o", t.TempDir()+"/probe")...)
	probe.Stdin = strings.NewReader("int main(void) { return 0; }")
	err := probe.Run()
	if err != nil {
		t.Skipf("needs %s, which .ci/run installs", strings.Join(command, " "))
	}
}

func TestAProgramWithASanitiserIsCapped(t *testing.T) {
	t.Parallel()
	j := refusedJob(t, plain, Options{Limit: gib})
	for _, sanitiser := range []string{"address", "thread"} {
		got := j.run(j.env, compile(t, "linked", "-l:libcuda.so.1", "-fsanitize="+sanitiser))
		if got != fmt.Sprint(outOfMemory) {
			t.Errorf("with -fsanitize=%s it got %s", sanitiser, got)
		}
	}
}
