package job

import (
	"bytes"
	"io"
	"os"
	"path/filepath"

	"cotenant/config"
)

// Of a longer script, only this much is read.
const longestScript = 256 * config.KiB

// Which gives a program's path as the job's PATH spells it, or "".
func (c Context) Which(program string) string {
	for _, folder := range filepath.SplitList(c.Getenv("PATH")) {
		path := filepath.Join(folder, program)
		status, err := os.Stat(c.Resolve(path))
		if err == nil && !status.IsDir() {
			return path
		}
	}
	return ""
}

// ScriptReader gives the text of a job's scripts, and reads each only once.
func (c Context) ScriptReader() func(path string) string {
	texts := map[string]string{}
	return func(path string) string {
		path = c.Resolve(path)
		text, known := texts[path]
		if !known {
			text = readScript(path)
			texts[path] = text
		}
		return text
	}
}

// readScript gives "" for all but a file of text.
func readScript(path string) string {
	status, err := os.Stat(path)
	if err != nil || !status.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start := make([]byte, 512)
	n, _ := file.Read(start)
	if bytes.IndexByte(start[:n], 0) >= 0 {
		return ""
	}
	rest, _ := io.ReadAll(io.LimitReader(file, int64(longestScript))) // a part is better than nothing
	return string(start[:n]) + string(rest)
}
