package failure

import (
	"encoding/csv"
	"os"
	"strings"
	"testing"

	"cotenant/internal/base/text"
	"cotenant/internal/testing/rig"
)

func meaningOfLog(log string) meaning {
	oom, found := OutOfMemory(strings.Split(log, "\n"))
	switch {
	case !found:
		return unrelated
	case oom.Ambiguous:
		return ambiguous
	}
	return certain
}

func TestReportedMessages(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile(rig.Data(t, "oom/messages.csv")[0])
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(content))).ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("read %d rows: %v", len(rows), err)
	}
	for _, row := range rows[1:] {
		label := row[0]
		message := row[2]
		want := unrelated
		if label == "1" {
			want = certain
			if text.ContainsAny(message, "CUBLAS_", "CUDNN_", "NVML_SUCCESS", "cache blocks", "BFCArena") {
				want = ambiguous
			}
		}
		got := meaningOfLog(message)
		if got != want {
			t.Errorf("%q means %d, want %d", message, got, want)
		}
	}
}

func TestFamiliesOfMessages(t *testing.T) {
	t.Parallel()
	const copying = "InternalError: Failed copying input tensor from /job:w/task:1/device:"
	for want, logs := range map[meaning][]string{
		certain: {
			"[rank3]: torch.AcceleratorError: CUDA error: out of memory",
			"RuntimeError: CUDA driver error: out of memory",
			"THCudaCheck FAIL: cuda runtime error (2) : out of memory at x.cu:9",
			"torch.OutOfMemoryError: Allocation on device ",
			"ERROR while sampling: Allocation on device",
			"lab:7:9 [1] misc/strongstream.cc:60 NCCL WARN Cuda failure 2 'out of memory'",
			"lab:7:9 [1] include/alloc.h:246 NCCL WARN Failed to CUDA calloc async 608 bytes",
			"RuntimeError: Triton Error [CUDA]: out of memory",
			"[E] [TRT] safeRuntime.cpp (25) - Cuda Error in allocate: 2 (out of memory)",
			"[TRT] [E] 1: Error Code 1: Cuda Runtime (out of memory)",
			"[TRT] [E] 2: Error Code 2: OutOfMemory (no further information)",
			"  what():  [TensorRT-LLM][ERROR] CUDA runtime error in ::cudaMalloc(ptr, n): out of memory",
			"CUDA failure 2: out of memory ; GPU=1 ; hostname=lab ; expr=cudaMalloc((void**)&p, size);",
			copying + "CPU:0 to /job:w/task:1/device:GPU:3 in order to run Mul: Dst tensor is not initialized.",
			"ResourceExhaustedError: failed to allocate memory [Op:AddV2]",
			"RuntimeError: Resource exhausted: Out of memory while trying to allocate 64 bytes.",
			"jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate 8 bytes from device: CUDA_ERROR_OUT_OF_MEMORY",
			"trainer stopped: Out of memory allocating 512 bytes (allocated so far: 0 bytes, limit set to: 256 bytes).",
			"ggml_gallocr_reserve_n: failed to allocate CUDA1 buffer of size 1024",
			"pycuda._driver.MemoryError: cuMemAlloc failed: out of memory",
			"ValueError: Free memory on device cuda:0 (1/24 GiB) on startup is less than desired GPU memory utilization (0.9, 21 GiB).",
			"Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED\nRuntimeError: CUDA error: out of memory",
		},
		ambiguous: {
			"RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasSgemm(…)`",
			"RuntimeError: cusolver error: CUSOLVER_STATUS_ALLOC_FAILED",
			"RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
			`RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "/pytorch/c10/cuda/CUDACachingAllocator.cpp":1016`,
			"(EngineCore pid=3) ValueError: 4 GiB KV cache is needed, which is larger than the available KV cache memory (3 GiB).",
			"BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 64",
			"InternalError: Dst tensor is not initialized.",
		},
		unrelated: {
			"I cuda_driver.cc:1] failed to allocate 9GiB (9663676416 bytes) from device: RESOURCE_EXHAUSTED: : CUDA_ERROR_OUT_OF_MEMORY: out of memory",
			"E cuda_driver.cc:1] failed to alloc 64 bytes unified memory; result: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
			"E cuda_driver.cc:1] failed to alloc 64 bytes on host: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
			"W bfc_allocator.cc:1] Allocator (GPU_1_bfc) ran out of memory trying to allocate 1GiB. The caller indicates that this is not a failure",
			"OOM when allocating tensor with shape[8] and type float by allocator gpu_host_bfc",
			copying + "GPU:0 to /job:w/task:1/device:CPU:0 in order to run Mul: Dst tensor is not initialized.",
			"lab:7:9 [1] include/alloc.h:40 NCCL WARN Failed to CUDA host alloc 64 bytes",
			"llama_model_load: error loading model: unable to allocate CUDA_Host buffer",
			"llama_model_load: error loading model: unable to allocate CPU buffer",
			"cc1plus: out of memory allocating 64 bytes after a total of 128 bytes, in /usr/local/cuda/include",
			"OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376",
			"java.lang.OutOfMemoryError: Java heap space",
			"ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.",
			"    except torch.cuda.OutOfMemoryError:",
			"Indexing.cu:9: block: [1,0,0], thread: [2,0,0] Assertion `i < n` failed.\nRuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED",
		},
	} {
		for _, log := range logs {
			got := meaningOfLog(log)
			if got != want {
				t.Errorf("%q means %d, want %d", log, got, want)
			}
		}
	}
}
