package job

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/config"
)

const visibleDevices = "CUDA_VISIBLE_DEVICES"

// Prepare checks a job as the user gave it, and fills in what follows from its command and context.
// The remarks are for the user to read.
func Prepare(s Spec, c Context) (prepared Spec, remarks []string, err error) {
	if err := s.check(); err != nil {
		return s, nil, err
	}
	if size := totalSize(c.Env); size > MaxEnvBytes {
		return s, nil, fmt.Errorf("the environment is %s, and the limit is %s: unset its largest variables", size, MaxEnvBytes)
	}
	calls := s.Calls()
	for _, call := range calls {
		if gpus, ok := escapesClaim(call); ok {
			return s, nil, fmt.Errorf("%s=%s in the command would put the job on a GPU that it has not claimed: remove it, and use %s",
				visibleDevices, gpus, flagFor(gpus))
		}
		if s.GPUs > 0 {
			remarks = append(remarks, gpuCountRemarks(call, s.GPUs)...)
		}
	}
	if err := s.checkConda(calls, c); err != nil {
		return s, nil, err
	}
	ofContainers, err := s.checkContainers(calls, c)
	if err != nil {
		return s, nil, err
	}
	remarks = append(remarks, ofContainers...)
	remarks = append(remarks, s.slips(c)...)
	if s.Name == "" {
		s.Name = defaultName(calls)
	}
	remark, err := s.inheritGPUs(c)
	if remark != "" {
		remarks = append(remarks, remark)
	}
	if err == nil && len(s.On) > 0 && len(s.On) < s.GPUs {
		err = fmt.Errorf("the job needs %d GPUs, but only %s may serve: name more with --on", s.GPUs, strings.Join(s.On, ","))
	}
	return s, remarks, err
}

func (s Spec) check() error {
	_, argv := splitAssignments(s.Command)
	switch {
	case strings.TrimSpace(strings.Join(s.Command, "")) == "" || (!s.Shell && len(argv) == 0):
		return errors.New("there is no command: put one after --, as in -- python train.py")
	case totalSize(s.Command) > MaxCommandBytes:
		return fmt.Errorf("the command is %s, and the limit is %s: put its data in a file", totalSize(s.Command), MaxCommandBytes)
	case slices.ContainsFunc(s.Command, holdsNUL):
		return errors.New("the command holds a NUL byte, which no argument can: is the input a text file?")
	case s.GPUs == 0 && (!s.Memory.Whole() || len(s.On) > 0):
		return errors.New("--mem and --on are about GPUs, and --gpus 0 asks for none: use --ram to claim host memory")
	case s.IdleTimeout > 0 && (s.GPUs == 0 || s.Cluster != ""):
		return errors.New("--idle-timeout watches this machine's GPUs, so it cannot go with --gpus 0 or --cluster: use --time-limit")
	case s.Preemptible && s.Cluster != "":
		return errors.New("--preemptible is for this machine's GPUs, so it cannot go with --cluster")
	case s.Preemptible && s.Grace.Value > LongestPreemptibleGrace:
		return fmt.Errorf("others wait for a preemptible job to stop, so its --grace is at most %s", config.FormatDuration(LongestPreemptibleGrace))
	case s.Cluster != "" && len(s.On) > 0:
		return errors.New("--on names this machine's GPUs, so it cannot go with --cluster")
	}
	return nil
}

func holdsNUL(word string) bool {
	return strings.Contains(strings.ReplaceAll(word, IDMark, ""), "\x00")
}

func totalSize(words Words) (size config.Bytes) {
	for _, word := range words {
		size += config.Bytes(len(word) + 1)
	}
	return size
}

// escapesClaim finds an assignment that overrides the GPUs that the job is given. One that derives from them is fine.
func escapesClaim(call Words) (gpus string, found bool) {
	assignments, argv := splitAssignments(call)
	if len(argv) > 0 && filepath.Base(argv[0]) == "env" {
		isFlag := func(arg string) bool { return strings.HasPrefix(arg, "-") }
		operands := slices.DeleteFunc(slices.Clone(argv[1:]), isFlag)
		more, _ := splitAssignments(operands)
		assignments = append(assignments, more...)
	}
	gpus, found = assignments.Lookup(visibleDevices)
	return gpus, found && !strings.Contains(gpus, visibleDevices) && !strings.Contains(gpus, "COTENANT_GPU_UUIDS")
}

func flagFor(gpus string) string {
	list, _ := config.ParseGPUs(gpus)
	switch {
	case gpus == "" || gpus == "-1":
		return "--gpus 0"
	case len(list) > 1:
		return fmt.Sprintf("--gpus %d --on %s", len(list), gpus)
	case len(list) == 1:
		return "--on " + gpus
	}
	return "--gpus and --on"
}

// inheritGPUs makes a CUDA_VISIBLE_DEVICES that was set out of habit act as --on.
func (s *Spec) inheritGPUs(c Context) (remark string, err error) {
	visible, set := c.Env.Lookup(visibleDevices)
	// Inside a job the variable is ours, and says nothing about the jobs that it submits.
	_, insideJob := c.Env.Lookup("COTENANT_GPU_UUIDS")
	if !set || insideJob || s.GPUs == 0 || len(s.On) > 0 || s.Cluster != "" {
		return "", nil
	}
	if visible == "" || visible == "-1" || strings.EqualFold(visible, "none") {
		return fmt.Sprintf("%s=%s is ignored, and the job gets a GPU; use --gpus 0 for none", visibleDevices, visible), nil
	}
	s.On, err = config.ParseGPUs(visible)
	if err != nil {
		return "", fmt.Errorf("%s acts as --on, but %w; or unset it", visibleDevices, err)
	}
	return fmt.Sprintf("%s=%s is set, so it acts as --on %s", visibleDevices, visible, visible), nil
}
