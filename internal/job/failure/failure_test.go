package failure

import (
	"slices"
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/base/text"
)

func TestOutOfMemory(t *testing.T) {
	for log, want := range map[string]config.Bytes{
		"\x1b[31mtorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has": 2 * config.GiB,
		"RuntimeError: CUDA error: out of memory\nCompile with `TORCH_USE_CUDA_DSA`":                0,
		"RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`":  0,
		"OOM when allocating tensor with shape[8,8] and type float by allocator GPU_0_bfc":          0,
		"XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4096 bytes.":   4096,
		"RESOURCE_EXHAUSTED: Failed to allocate request for 512.00MiB (536870912B) on device":       512 * config.MiB,
		"cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,048,576 bytes (allocated":    config.MiB,
		"ValueError: Free memory on device is less than desired GPU memory utilization (0.9)":       0,
		"allocating 300.00 MiB on device 0: cudaMalloc failed: out of memory":                       300 * config.MiB,
		"CUDA out of memory\nDuring handling of the above exception, another\nNameError: x":         0,
	} {
		if oom, found := OutOfMemory(strings.Split(log, "\n")); !found || oom.Requested.Value != want || oom.Requested.Known != (want > 0) {
			t.Errorf("%q: got %+v, %t", log, oom, found)
		}
	}
	for _, log := range []string{
		"", "MemoryError", "OOM when allocating tensor with shape[8] by allocator cpu", "RESOURCE_EXHAUSTED: quota",
		"failed to alloc 8 bytes of pinned host memory: CUDA_ERROR_OUT_OF_MEMORY", `    if "CUDA out of memory" in str(e):`,
		"CUDA out of memory, halving the batch\nepoch 2\nTraceback (most recent call last):\nKeyError: 'loss'",
	} {
		if _, found := OutOfMemory(strings.Split(log, "\n")); found {
			t.Errorf("%q was taken for GPU memory", log)
		}
	}
}

const torchrun = `epoch 1
[rank1]: Traceback (most recent call last):
[rank1]:   File "train.py", line 9, in <module>
[rank1]:     step(batch["y"])
[rank1]:          ~~~~~^^^^^
[rank1]: KeyError: 'y'
[rank0]: RuntimeError: Connection closed by peer [127.0.0.1]:4000
E1225 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: 1) local_rank: 1
Traceback (most recent call last):
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
============================================================
train.py FAILED
  error_file: <N/A>`

func TestTelling(t *testing.T) {
	for log, want := range map[string][]string{
		torchrun:                       {`[rank1]:     step(batch["y"])`, "[rank1]: KeyError: 'y'"},
		"a\nb\n 10%\r 20%\n\n":         {"b", " 20%"},
		"sh: fit: not found\nx\ny\nz":  {"sh: fit: not found", "x"},
		"a\nValueError: b\nwandb: bye": {"a", "ValueError: b"},
		"":                             nil,
	} {
		if got := Telling(strings.Split(log, "\n"), 2); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", log, got, want)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add(torchrun, 3)
	f.Add("CUDA out of memory \x1b]0;x\a allocate request for", 1)
	f.Fuzz(func(t *testing.T, log string, n int) {
		lines := strings.Split(log, "\n")
		got := Telling(lines, n%100)
		if len(got) > max(n%100, 0) || slices.ContainsFunc(got, func(line string) bool { return text.Clean(line) != line }) {
			t.Errorf("got %q", got)
		}
		if oom, _ := OutOfMemory(lines); oom.Requested.Value < 0 {
			t.Errorf("got %+v", oom)
		}
	})
}
