package monitor

import (
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"cotenant/config"
)

func FuzzShortName(f *testing.F) {
	names := map[string]string{
		"python|train.py|--lr|1":                        "train.py",
		"/opt/env/bin/python3.12|-u|-W|ignore|src/a.py": "a.py",
		"python|-m|ipykernel_launcher|-f|k.json":        "ipykernel_launcher",
		"python|-c|import torch; secret()":              "python",
		"python|-X":                                     "python",
		"/usr/lib/xorg/Xorg|vt1":                        "Xorg",
		"/opt/chrome --type=gpu-process --dir=/a/b":     "chrome",
		"ray::Trainer.fit":                              "ray::Trainer.fit",
	}
	for command, want := range names {
		if got := shortName("comm", strings.Split(command, "|")); got != want {
			f.Errorf("%s: got %q, want %q", command, got, want)
		}
		f.Add(command)
	}
	f.Fuzz(func(t *testing.T, command string) {
		if name := shortName("comm", strings.Split(command, "|")); name != "." && !strings.Contains(command, name) {
			t.Errorf("%q is no part of %q", name, command)
		}
	})
}

func TestAProcessInSeveralListsCountsOnce(t *testing.T) {
	got := mergeLists(
		[]nvml.ProcessInfo{{Pid: 9, UsedGpuMemory: 100}, {Pid: 4, UsedGpuMemory: math.MaxUint64}},
		[]nvml.ProcessInfo{{Pid: 9, UsedGpuMemory: 100}},
		nil,
	)
	if want := []Process{{PID: 4}, {PID: 9, Graphics: true, Memory: config.Known[config.Bytes](100)}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestUtilisationSamples(t *testing.T) {
	type samples = []nvml.ProcessUtilizationSample
	var unknown config.Maybe[float64]
	for name, test := range map[string]struct {
		samples samples
		device  float64
		want    config.Maybe[float64]
	}{
		"none is idle":                 {nil, 0, config.Known(0.0)},
		"none, on a busy card":         {nil, 100, unknown},
		"0, on a busy card":            {samples{{Pid: 1}}, 100, unknown},
		"none, on a card that stirs":   {nil, 4, config.Known(0.0)},
		"0, beside the one that works": {samples{{Pid: 1}, {Pid: 77, SmUtil: 90}}, 100, config.Known(0.0)},
		"empty rows":                   {samples{{}, {}}, 0, config.Known(0.0)},
		"several are averaged":         {samples{{Pid: 1, SmUtil: 20}, {Pid: 1, SmUtil: 40}}, 0, config.Known(30.0)},
		"an absurd one is left out":    {samples{{Pid: 1, SmUtil: 37100}, {Pid: 1, SmUtil: 40}}, 0, config.Known(40.0)},
		"only absurd ones":             {samples{{Pid: 1, SmUtil: 37100}}, 0, unknown},
		"beside one that has gone":     {samples{{Pid: 1, SmUtil: 5}, {Pid: 77, SmUtil: 90}}, 0, config.Known(5.0)},
		"only from another namespace":  {samples{{Pid: 77, SmUtil: 90}}, 0, unknown},
	} {
		processes := []Process{{PID: 1}}
		shareOut(processes, test.samples, test.device)
		if processes[0].Util != test.want {
			t.Errorf("%s: got %+v", name, processes[0].Util)
		}
	}
}
