package failure

import (
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// A meaning is what one line says about GPU memory.
type meaning int

const (
	unrelated meaning = iota
	ambiguous         // want of GPU memory is its usual cause, but not the only one
	certain
)

// A family is the wordings of one message, in lower case. A line belongs to it when it has a phrase from each list.
type family [][]string

// lookalikes are about the host's memory, or are not failures.
var lookalikes = []family{
	{{"host memory", "on host", "pinned", "allocator cpu", "allocator mklcpu", "_host_bfc", "cpuallocator"}},
	{{"cudamallochost", "cudahostalloc", "cudahostregister", "cumemhost", "cumemallochost", "cuda_host", "cuda host alloc"}},
	{{"dst tensor is not initialized"}, {"device:cpu:0 in order to"}},
	// A traceback that quotes a handler.
	{{`" in str(`, `' in str(`}},
}

// retried is what XLA logs before it asks for less and goes on.
var retried = family{{"failed to alloc"}, {"from device", "unified memory", "device memory of"}}

var certainFamilies = []family{
	// CUDA's error 2, by name, or as PyTorch, NCCL, Triton, TensorRT, ONNX Runtime and llama.cpp word it.
	{{"cudaerrormemoryallocation", "cuda_error_out_of_memory"}},
	{{"out of memory"}, {"cuda out of", "cuda error", "cuda fail", "cuda runtime", "cuda driver", "[cuda]", "cudamalloc", "cumemalloc", "cumemcreate"}},
	// PyTorch's allocators.
	{{"torch.outofmemoryerror: ", "torch.cuda.outofmemoryerror: "}},
	{{"allocation on device"}, {"error", "exception"}},
	// NCCL.
	{{"failed to cuda calloc", "failed to cuda malloc"}},
	// TensorRT.
	{{"error code 2: outofmemory"}},
	// TensorFlow.
	{{"oom when allocating tensor"}, {"allocator gpu_"}},
	{{"dst tensor is not initialized"}, {"device:cpu:0 to "}},
	// XLA, under JAX or TensorFlow.
	{{"resource_exhausted", "resource exhausted", "resourceexhaustederror"}, {"out of memory", "failed to allocate"}},
	// CuPy's pool.
	{{"cupy.cuda.memory.outofmemoryerror: "}},
	{{"out of memory"}, {"allocated so far", "bytes (total "}},
	// llama.cpp and the rest of ggml.
	{{"failed to allocate cuda", "unable to allocate cuda"}, {"buffer"}},
	// vLLM, when others hold what it wants.
	{{"is less than desired gpu memory utilization"}},
}

var ambiguousFamilies = []family{
	// cuBLAS, cuDNN and their kin also fail so after an index out of range, or when they are badly installed.
	{{"cublas_status_not_initialized", "_status_alloc_failed", "cufft_alloc_failed", "curand_status_allocation_failed"}},
	{{"cudnn_status_internal_error_device_allocation_failed"}},
	// Any failure of NVML. On MIG, PyTorch meets it while wording its own error.
	{{"nvml_success == "}, {"cudacachingallocator"}},
	// vLLM's own limit may be too low, which no claim cures.
	{{"no available memory for the cache blocks", "larger than the available kv cache memory", "tokens that can be stored in kv cache"}},
	// These do not say whose memory it was: ONNX Runtime's arena, and two of TensorFlow's.
	{{"failed to allocate memory for requested buffer"}},
	{{"oom when allocating tensor", "dst tensor is not initialized"}},
}

func meaningOf(line string) meaning {
	lower := strings.ToLower(line)
	has := func(f family) bool { return f.has(lower) }
	_, raised := exceptionName(line)
	switch {
	case slices.ContainsFunc(lookalikes, has):
		return unrelated
	case retried.has(lower) && !raised:
		return unrelated
	case slices.ContainsFunc(certainFamilies, has):
		return certain
	case slices.ContainsFunc(ambiguousFamilies, has):
		return ambiguous
	}
	return unrelated
}

func (f family) has(lowerLine string) bool {
	for _, phrases := range f {
		if !text.ContainsAny(lowerLine, phrases...) {
			return false
		}
	}
	return true
}
