package memcap

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Source is the library's source, in the folder c.
//
//go:embed c
var Source embed.FS

// Build compiles the library into a file whose name begins with LibraryName. The compiler is a command, such as
// {"cc"}, and may bring flags of its own.
func Build(ctx context.Context, compiler []string, output string) error {
	folder, err := os.MkdirTemp("", "cotenant-cap-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	err = os.CopyFS(folder, Source)
	if err != nil {
		return err
	}
	arguments := append([]string{filepath.Join(folder, "c", "build"), output}, compiler...)
	said, err := exec.CommandContext(ctx, "/bin/sh", arguments...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s could not build the cap's library: %w\n%s", compiler[0], err, said)
	}
	return nil
}
