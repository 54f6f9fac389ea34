package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// SlurmVersions are those that StandInSlurm tells apart: the one that the lab runs, the first whose squeue prints an exit code
// as status:signal, the one without sbatch --export-file, and the one that discards that file.
var SlurmVersions = []string{"22.05", "23.02", "23.11", "26.05"}

// StandInSlurm makes a folder of commands that answer as a version of Slurm does, and run its jobs on this machine.
// Jobs are pending for as long as the folder has a file named paused.
func StandInSlurm(t testing.TB, version string) (folder string) {
	t.Helper()
	folder = t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "version"), []byte(version+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(Root(), "internal", "testing", "rig", "slurm-stand-in")
	for _, command := range []string{"sbatch", "squeue", "sinfo", "scancel"} {
		if err := os.Symlink(program, filepath.Join(folder, command)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

// StandInSlurm gives the machine a cluster named alpha, of such commands.
func (m *Machine) StandInSlurm(version string) (folder string) {
	m.t.Helper()
	folder = StandInSlurm(m.t, version)
	m.extendPath("PATH", folder)
	m.Configure(FastSettings + "\n[clusters.alpha]\ngpu_memory = '24G'\n")
	return folder
}
