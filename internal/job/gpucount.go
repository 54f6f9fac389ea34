package job

import (
	"fmt"
	"strconv"
	"strings"

	"cotenant/internal/base/text"
)

var (
	// An image's name, such as nvidia/cuda:12.4, is no device.
	cudaDevice = text.Pattern(`(?:^|[^\w/-])(cuda:(\d+))\b`)
	// These are torchrun's flag, and DeepSpeed's and Accelerate's.
	processesFlag = text.Pattern(`(?:^| )(--(?:nproc[-_]per[-_]node|num[-_]gpus|num[-_]processes)[= ](\d+))\b`)
)

// gpuCountRemarks finds a command that counts on more GPUs than its job has.
func gpuCountRemarks(call Words, gpus int) (remarks []string) {
	line := strings.Join(call, " ")
	if !strings.Contains(line, "cuda:") && !strings.Contains(line, "--n") {
		return nil
	}
	for _, match := range cudaDevice().FindAllStringSubmatch(line, -1) {
		index, _ := strconv.Atoi(match[2])
		if index >= gpus {
			remarks = append(remarks, fmt.Sprintf("the command names %s, but the job sees %s, wherever it runs: write cuda:0, and choose the card with --on, or ask for more with --gpus",
				match[1], describeDevices(gpus)))
			break
		}
	}
	match := processesFlag().FindStringSubmatch(line)
	if match == nil {
		return remarks
	}
	// In other programs, --num_processes counts workers on the CPU.
	if strings.Contains(match[1], "processes") && !strings.Contains(line, "accelerate") {
		return remarks
	}
	wanted, _ := strconv.Atoi(match[2])
	if wanted > gpus {
		remarks = append(remarks, fmt.Sprintf("the command has %s, but the job sees %s: give it --gpus %d", match[1], describeDevices(gpus), wanted))
	}
	return remarks
}

func describeDevices(gpus int) string {
	if gpus == 1 {
		return "only one GPU, as cuda:0"
	}
	return fmt.Sprintf("only %d GPUs, as cuda:0 to cuda:%d", gpus, gpus-1)
}
