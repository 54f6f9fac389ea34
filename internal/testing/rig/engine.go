package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// StandInEngine gives the machine a docker and a podman, whose containers are a server's children, in cgroups of their own.
// The folder has a file named calls, with a line for each. While it has one named stuck, no container can be signalled.
// While it has one named old, Compose lacks --abort-on-container-failure.
// Call it before anything else runs, so that nothing asks a real engine about these containers.
func (m *Machine) StandInEngine() (folder string) {
	m.t.Helper()
	cgroup := m.newCgroup()
	folder = filepath.Join(filepath.Dir(m.Home), "engine")
	program := filepath.Join(folder, "client")
	// A copy, which other users can run wherever the source is.
	sources := filepath.Join(Root(), "internal", "testing", "rig")
	source, err := os.ReadFile(filepath.Join(sources, "engine-client"))
	m.check(errors.Join(
		err, os.Mkdir(folder, 0o755), os.WriteFile(program, source, 0o755),
		os.Symlink(program, filepath.Join(folder, "docker")), os.Symlink(program, filepath.Join(folder, "podman")),
	))
	socket := filepath.Join(folder, "socket")
	m.extendPath("PATH", folder)
	m.Env = append(m.Env, "DOCKER_HOST=unix://"+socket, "CONTAINER_HOST=unix://"+socket)
	server := m.Start(filepath.Join(sources, "engine-stand-in"), folder, cgroup)
	m.t.Cleanup(func() { _ = server.Kill() })
	Eventually(m.t, "the stand-in engine listens", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})
	return folder
}

// newCgroup makes one below this process's own. When the test ends, it goes with all that is in it.
func (m *Machine) newCgroup() string {
	m.t.Helper()
	mounts, _ := exec.Command("findmnt", "--types", "cgroup2", "--noheadings", "--output", "TARGET").Output()
	mount, _, _ := strings.Cut(string(mounts), "\n")
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	_, own, _ := strings.Cut("\n"+string(memberships), "\n0::")
	cgroup := filepath.Join(mount, strings.TrimSpace(own), filepath.Base(filepath.Dir(m.Home)))
	if mount == "" || os.Mkdir(cgroup, 0o755) != nil {
		m.t.Skip("needs the right to make a cgroup of version 2, as root has")
	}
	m.t.Cleanup(func() {
		if !Poll(func() bool { return removeCgroup(cgroup) == nil }) {
			m.t.Errorf("cannot remove %s", cgroup)
		}
	})
	return cgroup
}

func removeCgroup(cgroup string) (err error) {
	_ = os.WriteFile(filepath.Join(cgroup, "cgroup.kill"), []byte("1"), 0) // a failure shows below
	var folders []string
	_ = filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, path)
		}
		return nil
	})
	for _, folder := range slices.Backward(folders) {
		err = os.Remove(folder)
	}
	return err
}

// Apptainer puts the real one on the machine's PATH, from $COTENANT_APPTAINER or else from the test's own PATH.
// It gives an image: a folder that has the host's programs and the machine's files mounted in it.
// As some images do, it sets CUDA_VISIBLE_DEVICES itself.
func (m *Machine) Apptainer() (image string) {
	m.t.Helper()
	program := os.Getenv("COTENANT_APPTAINER")
	if program == "" {
		program, _ = exec.LookPath("apptainer")
	}
	if program == "" {
		m.t.Skip("needs Apptainer: put it on the PATH, or name it in $COTENANT_APPTAINER")
	}
	tools, err := Tools()
	m.check(err)
	root := filepath.Dir(m.Home)
	image = filepath.Join(root, "image")
	binds := []string{"/usr", tools, root}
	for _, folder := range slices.Concat(binds, []string{"/etc", "/proc", "/sys", "/dev", "/var/tmp", "/.singularity.d/env", "/.singularity.d/libs"}) {
		m.check(os.MkdirAll(filepath.Join(image, folder), 0o755))
	}
	for _, folder := range []string{"bin", "lib", "lib64"} {
		m.check(os.Symlink(filepath.Join("usr", folder), filepath.Join(image, folder)))
	}
	variables := fmt.Sprintf("export PATH=/usr/bin:%s GPURIG=%s/gpus CUDA_VISIBLE_DEVICES=-1\n", tools, root)
	m.check(os.WriteFile(filepath.Join(image, ".singularity.d", "env", "90-environment.sh"), []byte(variables), 0o755))
	// Every built image has this file, after which Apptainer sets the variables that it is passed.
	m.check(os.WriteFile(filepath.Join(image, ".singularity.d", "env", "99-base.sh"), nil, 0o755))
	m.extendPath("PATH", filepath.Dir(program))
	// Even for root, it runs as it does for a user without privileges.
	m.Env = append(m.Env, "APPTAINER_USERNS=1", "APPTAINER_BIND="+strings.Join(binds, ","), "APPTAINERENV_"+m.Env[0])
	return image
}
