package wholefile

import "os"

// Exists reports whether anything is at a path, a broken link included.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
