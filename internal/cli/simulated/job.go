package simulated

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"cotenant/config"
	"cotenant/monitor"
)

// FolderVariable names, in a job's environment, the folder that was given to Open.
const FolderVariable = "COTENANT_DEMO_GPUS"

// A Job pretends to train a model on the simulated GPUs in CUDA_VISIBLE_DEVICES.
type Job struct {
	Memory config.Bytes // on each GPU
	Util   float64
	Work   time.Duration
	Fail   bool
}

// An announcement is a file named after a job's PID.
type announcement struct {
	GPUs   []int
	Memory config.Bytes
	Util   float64
}

// Run prints the job's progress. As a real one does, it takes its memory only after a moment, and fails if there is none.
func (j Job) Run(out io.Writer) error {
	folder := os.Getenv(FolderVariable)
	gpus := visibleGPUs(os.Getenv("CUDA_VISIBLE_DEVICES"))
	if folder == "" {
		return errors.New("this job runs on simulated GPUs: start `cotenant demo`, and add it there")
	}
	fmt.Fprintln(out, "loading the data set")
	startUp := min(j.Work/10, 2*time.Second)
	time.Sleep(startUp)

	now := time.Now()
	snapshot := new(workstation).snapshot(now, announced(folder, now))
	for _, index := range gpus {
		if free := snapshot.GPUs[index].MemoryFree.Value; j.Memory > free {
			return fmt.Errorf("CUDA out of memory. Tried to allocate %.2f GiB; simulated GPU %d has %s free", float64(j.Memory)/float64(config.GiB), index, free)
		}
	}
	path := filepath.Join(folder, strconv.Itoa(os.Getpid()))
	encoded, _ := json.Marshal(announcement{gpus, j.Memory, j.Util}) // plain numbers
	if err := os.WriteFile(path, encoded, 0o600); err != nil {
		return err
	}
	defer os.Remove(path)
	return j.train(out, j.Work-startUp)
}

func (j Job) train(out io.Writer, work time.Duration) error {
	epochs := min(max(int(work/time.Second), 3), 90)
	for epoch := 1; epoch <= epochs; epoch++ {
		time.Sleep(work / time.Duration(epochs))
		done := float64(epoch) / float64(epochs)
		if j.Fail && done > 0.6 {
			fmt.Fprintf(out, "Traceback (most recent call last):\n  File \"train.py\", line 88, in <module>\nValueError: loss is nan at epoch %d\n", epoch)
			return ErrFailed
		}
		loss := 0.2 + 2.1*math.Exp(-3.5*done) + 0.02*jitter(float64(epoch), os.Getpid())
		fmt.Fprintf(out, "epoch %d/%d  loss %.3f  accuracy %.1f%%\n", epoch, epochs, loss, 100*math.Exp(-loss/2))
	}
	return nil
}

// ErrFailed is the failure that was asked for. The job has printed it already.
var ErrFailed = errors.New("the job failed")

func visibleGPUs(list string) (gpus []int) {
	words := strings.Split(list, ",")
	for index := range cards {
		if slices.Contains(words, strconv.Itoa(index)) || slices.Contains(words, uuid(index)) {
			gpus = append(gpus, index)
		}
	}
	return gpus
}

// announced gives the living jobs by GPU. A file that is half written counts from the next snapshot.
func announced(folder string, now time.Time) map[int][]monitor.Process {
	jobs := map[int][]monitor.Process{}
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		pid, err := strconv.Atoi(file.Name())
		if err != nil {
			continue
		}
		path := filepath.Join(folder, file.Name())
		p := monitor.Inspect(pid)
		if !p.Visible {
			_ = os.Remove(path) // it was killed, and another source may have seen that first
			continue
		}
		var a announcement
		if content, err := os.ReadFile(path); err != nil || json.Unmarshal(content, &a) != nil {
			continue
		}
		t := seconds(now)
		p.Memory = config.Known(a.Memory)
		p.Util = config.Known(min(100, a.Util*(0.93+0.04*math.Sin(t/5+float64(pid))+0.03*jitter(t, pid))))
		p.CPU = config.Known(math.Round(45 + 6*jitter(t, pid+1)))
		p.ChildCPU = config.Known(0.0)
		for _, index := range a.GPUs {
			jobs[index] = append(jobs[index], p)
		}
	}
	return jobs
}
