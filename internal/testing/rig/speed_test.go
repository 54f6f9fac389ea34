package rig

import (
	"testing"
	"time"
)

func TestASlowGPUStretchesItsJobs(t *testing.T) {
	m := New(t, 24576)
	m.Exec("gpurig", "set", "0", "speed", "25")
	began := time.Now()
	m.Exec("gpurig", "job", "--work", "0.1")
	if took := time.Since(began); took < 400*time.Millisecond {
		t.Errorf("0.1 s of work at a quarter of the speed took %s", took)
	}
}
