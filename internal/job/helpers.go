package job

// Helpers are the programs that serve or watch a job's work, and are never the work, however busy.
var Helpers = []string{
	"sleep", "tail", "watch", "top", "vmstat", "iostat", "nvidia-smi", "nvtop", "nvitop", "gpustat", "dcgmi", "tensorboard",
	"wandb-core", "ssh-agent", "gpg-agent", "dbus-daemon", "dbus-launch", "Xvfb", "Xorg", "conmon",
}
