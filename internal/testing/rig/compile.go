package rig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Compile builds a C file, named from the module's root, with warnings as errors, and returns the result's path.
// The file includes nothing but the system's headers. The flags may link it against the stand-in driver, with -l:libcuda.so.1.
func Compile(t testing.TB, compiler, source string, flags ...string) string {
	t.Helper()
	source = filepath.Join(Root(), source)
	content, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	tools, err := Tools()
	if err != nil {
		t.Fatal(err)
	}
	const script = `out=$1; shift; [ -e "$out" ] || { "$@" -o "$out.part" && mv "$out.part" "$out"; }`
	command := append([]string{compiler, "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-L" + tools, source}, flags...)
	digest := sha256.Sum256(fmt.Append(content, command))
	folder, err := buildInto(fmt.Sprintf("c-%.6x", digest), func(folder string) *exec.Cmd {
		return exec.Command("sh", append([]string{"-c", script, "sh", filepath.Join(folder, "built")}, command...)...)
	})
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, "built")
}
