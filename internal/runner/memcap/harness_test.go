package memcap

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/testing/rig"
)

const (
	mib config.Bytes = 1 << 20
	gib config.Bytes = 1 << 30

	// driverReserve is what the rig's driver keeps of each GPU.
	driverReserve = 400 * mib
)

// CUDA's results.
const (
	success        = 0
	invalidValue   = 1
	outOfMemory    = 2
	notInitialized = 3
	invalidHandle  = 400
)

var libraries string

func TestMain(m *testing.M) {
	address, isAnswerer := os.LookupEnv(answererVariable)
	if isAnswerer {
		answerForEver(Address(address))
	}
	var err error
	libraries, err = os.MkdirTemp("", "cotenant-cap-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(libraries)
	m.Run()
}

// A flavour is a way to build both the library and a program. The program brings the sanitiser's runtime.
type flavour struct {
	flags   []string
	library func() (string, error)
}

func newFlavour(name string, flags ...string) flavour {
	return flavour{flags, sync.OnceValues(func() (string, error) {
		path := filepath.Join(libraries, LibraryName+"-"+name+".so")
		return path, Build(context.Background(), append([]string{"gcc"}, flags...), path)
	})}
}

var (
	plain            = newFlavour("plain")
	addressSanitised = newFlavour("address", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
	threadSanitised  = newFlavour("thread", "-g", "-fsanitize=thread")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func compile(t testing.TB, name string, flags ...string) string {
	t.Helper()
	return rig.Compile(t, "gcc", "internal/runner/memcap/testdata/"+name+".c", flags...)
}

// with leaves the original as it was.
func with(env job.Words, name, value string) job.Words { return slices.Clone(env).With(name, value) }

func uuidOf(gpu int) string {
	return fmt.Sprintf("GPU-%08x-5a1e-4c0d-9b7f-0123456789ab", 0xa0000000+gpu)
}

// A cappedJob has a counter, and a simulated machine of its own with two GPUs.
type cappedJob struct {
	*Counter
	t       *testing.T
	flavour flavour
	tools   string
	library string
	// bare is the environment without the cap.
	bare, env job.Words
}

// newJob gives the job the first GPU unless the options say otherwise. Nobody answers it yet.
func newJob(t *testing.T, flavour flavour, gpuSize config.Bytes, options Options) *cappedJob {
	t.Helper()
	j := &cappedJob{t: t, flavour: flavour}
	var err error
	j.tools, err = rig.Tools()
	must(t, err)
	j.library, err = flavour.library()
	must(t, err)
	if options.UUIDs == nil {
		options.UUIDs = []string{uuidOf(0)}
	}
	if options.Patience == 0 {
		options.Patience = time.Minute
	}
	j.Counter, err = Create(options)
	must(t, err)
	t.Cleanup(j.Close)

	j.bare = job.Words{
		"LD_LIBRARY_PATH=" + j.tools, "GPURIG=" + filepath.Join(t.TempDir(), "gpus"),
		"CUDA_VISIBLE_DEVICES=" + strings.Join(options.UUIDs, ","), "TSAN_OPTIONS=halt_on_error=1 atexit_sleep_ms=0",
	}
	j.env = Environment(j.bare, j.library, j.Address())
	size := fmt.Sprint(int64((gpuSize + driverReserve) / mib))
	j.gpurig("init", size, size)
	return j
}

// refusedJob is a job on a GPU of 24G that gets nothing beyond its limit.
func refusedJob(t *testing.T, flavour flavour, options Options) *cappedJob {
	t.Helper()
	j := newJob(t, flavour, 24*gib, options)
	go refuseAll(t.Context(), j.Counter)
	return j
}

func refuseAll(ctx context.Context, counter *Counter) {
	counter.Watch(ctx, func() {
		for _, request := range counter.Pending() {
			counter.Refuse(request)
		}
	})
}

// run gives all that a program prints. It must succeed.
func (j *cappedJob) run(env job.Words, program string, arguments ...string) string {
	j.t.Helper()
	cmd := exec.CommandContext(j.t.Context(), program, arguments...)
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	if err != nil {
		j.t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (j *cappedJob) gpurig(arguments ...string) string {
	j.t.Helper()
	return j.run(j.bare, filepath.Join(j.tools, "gpurig"), arguments...)
}

// driverFailures counts the allocations that reached the driver, and for which the GPU had no room.
func (j *cappedJob) driverFailures() int {
	j.t.Helper()
	var stats rig.Stats
	must(j.t, json.Unmarshal([]byte(j.gpurig("stats")), &stats))
	return stats.OOMs
}

func (j *cappedJob) expectUsed(want config.Bytes) {
	j.t.Helper()
	reading := j.Read()
	if reading.Used != want || reading.Problem != 0 {
		j.t.Fatalf("the count is %d, want %d; problem %q", reading.Used, want, reading.Problem)
	}
}

func (j *cappedJob) expectProblem(want Problem) {
	j.t.Helper()
	got := j.Read().Problem
	if got != want {
		j.t.Fatalf("the problem is %q, want %q", got, want)
	}
}

func (j *cappedJob) awaitRequest() Request {
	j.t.Helper()
	var pending []Request
	rig.Eventually(j.t, "a call waits", func() bool {
		pending = j.Pending()
		return len(pending) > 0
	})
	return pending[0]
}

// A puppet is a process of the job that makes the calls that it is told to: see testdata/puppet.c.
type puppet struct {
	t         *testing.T
	cmd       *exec.Cmd
	input     io.WriteCloser
	output    *bufio.Scanner
	pipe      *os.File
	functions map[string]uint64
	// context is the primary one, once open has retained it.
	context uint64
}

// output stands for an argument through which a call answers.
const output = "&"

func text(s string) string { return `"` + s }

func structure(words ...any) string {
	return "{" + strings.ReplaceAll(line(words...), " ", ",")
}

// pair packs two 32-bit fields into a word of a structure.
func pair(first, second int) uint64 { return uint64(first) | uint64(second)<<32 }

func line(words ...any) string {
	var spelled []string
	for _, word := range words {
		size, isSize := word.(config.Bytes)
		if isSize {
			word = uint64(size)
		}
		spelled = append(spelled, fmt.Sprint(word))
	}
	return strings.Join(spelled, " ")
}

// start runs a puppet. Whatever it prints by itself, such as a sanitiser's report, fails the test.
func (j *cappedJob) start() *puppet {
	j.t.Helper()
	reader, writer, err := os.Pipe()
	must(j.t, err)
	defer writer.Close()
	var complaints strings.Builder
	p := &puppet{t: j.t, pipe: reader, output: bufio.NewScanner(reader), functions: map[string]uint64{}}
	p.cmd = exec.Command(compile(j.t, "puppet", j.flavour.flags...))
	p.cmd.Env = j.env
	p.cmd.Stdout = writer
	p.cmd.Stderr = &complaints
	p.input, err = p.cmd.StdinPipe()
	must(j.t, err)
	must(j.t, p.cmd.Start())
	j.t.Cleanup(func() {
		if j.t.Failed() {
			_ = p.cmd.Process.Kill()
		}
		p.input.Close()
		_ = p.cmd.Wait()
		reader.Close()
		if complaints.Len() > 0 {
			j.t.Errorf("the program complained:\n%s", &complaints)
		}
	})
	p.receive()
	return p
}

// open starts a puppet that has a context on its first device.
func (j *cappedJob) open() *puppet {
	j.t.Helper()
	p := j.start()
	p.openContext()
	return p
}

func (p *puppet) openContext() {
	p.t.Helper()
	p.do("cuInit", 0)
	p.context = p.do("cuDevicePrimaryCtxRetain", output, 0)
	p.do("cuCtxSetCurrent", p.context)
}

func (p *puppet) kill() {
	p.t.Helper()
	must(p.t, p.cmd.Process.Kill())
	_ = p.cmd.Wait()
}

func (p *puppet) send(words ...any) {
	p.t.Helper()
	_, err := fmt.Fprintln(p.input, line(words...))
	must(p.t, err)
}

func (p *puppet) receive() string {
	p.t.Helper()
	must(p.t, p.pipe.SetReadDeadline(time.Now().Add(45*time.Second)))
	if !p.output.Scan() {
		p.t.Fatalf("the program did not answer: %v", p.output.Err())
	}
	return p.output.Text()
}

func (p *puppet) ask(words ...any) string {
	p.t.Helper()
	p.send(words...)
	return p.receive()
}

func (p *puppet) numbers(answer string) []uint64 {
	p.t.Helper()
	var numbers []uint64
	for word := range strings.FieldsSeq(answer) {
		number, err := strconv.ParseUint(word, 10, 64)
		must(p.t, err)
		numbers = append(numbers, number)
	}
	return numbers
}

// function looks a name up in the driver, unless the test has put another address in its place.
func (p *puppet) function(name string) uint64 {
	p.t.Helper()
	if p.functions[name] == 0 {
		p.functions[name] = p.numbers(p.ask("dlsym", "driver", name))[0]
	}
	if p.functions[name] == 0 {
		p.t.Fatalf("the driver has no %s", name)
	}
	return p.functions[name]
}

// begin makes a call without waiting for it.
func (p *puppet) begin(name string, arguments ...any) {
	p.t.Helper()
	p.send("call", p.function(name), line(arguments...))
}

// finish gives the outputs of the call that was begun, which must have this result.
func (p *puppet) finish(want uint64) []uint64 {
	p.t.Helper()
	numbers := p.numbers(p.receive())
	if numbers[0] != want {
		p.t.Fatalf("the call gave %d, want %d", numbers[0], want)
	}
	return numbers[1:]
}

func (p *puppet) expect(want uint64, name string, arguments ...any) []uint64 {
	p.t.Helper()
	p.begin(name, arguments...)
	return p.finish(want)
}

// do makes a call that must succeed, and gives its first output, if it has one.
func (p *puppet) do(name string, arguments ...any) uint64 {
	p.t.Helper()
	outputs := p.expect(success, name, arguments...)
	if len(outputs) == 0 {
		return 0
	}
	return outputs[0]
}

// taken is what the driver itself says is in use on the current GPU. The job must not be shown a size of its own.
func (p *puppet) taken() config.Bytes {
	p.t.Helper()
	sizes := p.expect(success, "cuMemGetInfo_v2", output, output)
	return config.Bytes(sizes[1] - sizes[0])
}
