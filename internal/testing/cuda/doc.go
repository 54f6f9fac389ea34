// Package cuda tests the cap's library and the rig's libcuda.so.1 with each other, and with real parts that need no GPU:
// NVIDIA's driver and Python bindings, and PyTorch. The rig's fetch-cuda installs those.
package cuda
