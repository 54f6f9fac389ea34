package worktree

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cotenant/internal/base/wholefile"
	"cotenant/internal/job"
)

const pathSeparators = " \t\n=:,;'\"()<>|&@"

// turn replaces the absolute paths in a word that lead to code with paths into the copy.
func (c *jobCopy) turn(word string) string {
	var turned strings.Builder
	for word != "" {
		end := pathEnd(word, c.realPath(c.root))
		if path, isCode := c.inCopy(word[:end]); isCode {
			turned.WriteString(path)
		} else {
			turned.WriteString(word[:end])
		}
		next := min(end+1, len(word))
		turned.WriteString(word[end:next])
		word = word[next:]
	}
	return turned.String()
}

// pathEnd finds the end of the path that a word begins with. The root's own name may hold any character.
func pathEnd(word, root string) int {
	if filepath.IsAbs(word) && wholefile.Exists(word) {
		return len(word)
	}
	rest := strings.TrimPrefix(word, root)
	if i := strings.IndexAny(rest, pathSeparators); i >= 0 {
		return len(word) - len(rest) + i
	}
	return len(word)
}

// inCopy gives the copy of a tracked file or its folder. Data and outputs keep their real paths.
func (c *jobCopy) inCopy(path string) (string, bool) {
	if !filepath.IsAbs(path) {
		return "", false
	}
	// A link may lead to the work tree, as from a home folder to a larger disk, and the file itself may be gone.
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		dir, _ := filepath.EvalSymlinks(filepath.Dir(path))
		resolved = filepath.Join(dir, filepath.Base(path))
	}
	inTree, inside := below(c.realPath(c.root), resolved)
	name := filepath.Join(c.root, inTree)
	if _, tracked := c.files[name]; !inside || !tracked && !c.folders[name] {
		return "", false
	}
	return c.copyPath(name) + path[len(strings.TrimRight(path, "/")):], true
}

func (c *jobCopy) turnEnv(context job.Context) (env job.Words) {
	var pythonPath []string
	for _, entry := range context.Env {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "PYTHONPATH":
			pythonPath = []string{c.turn(value)}
		case name == "PWD":
		case name == "HOME", name == "OLDPWD", strings.HasPrefix(name, "COTENANT_"), strings.HasPrefix(name, "XDG_"):
			env = append(env, entry)
		default:
			env = append(env, c.turn(entry))
		}
	}
	pythonPath = append(pythonPath, c.editableInstalls(context)...)
	if len(pythonPath) > 0 {
		env = append(env, "PYTHONPATH="+strings.Join(pythonPath, ":"))
	}
	return env
}

// editableInstalls gives the copies of the folders that `pip install -e` has put on Python's path.
func (c *jobCopy) editableInstalls(context job.Context) (folders []string) {
	for _, prefix := range []string{context.Getenv("VIRTUAL_ENV"), context.Getenv("CONDA_PREFIX"), filepath.Join(c.real, c.root, ".venv")} {
		if prefix == "" {
			continue
		}
		lists, _ := filepath.Glob(filepath.Join(prefix, "lib/python*/site-packages/*.pth"))
		finders, _ := filepath.Glob(filepath.Join(prefix, "lib/python*/site-packages/__editable__*_finder.py"))
		for _, path := range append(lists, finders...) {
			content, _ := os.ReadFile(path)
			for _, folder := range importFolders(string(content)) {
				if copied, isCode := c.inCopy(folder); isCode && !slices.Contains(folders, copied) {
					folders = append(folders, copied)
				}
			}
		}
	}
	return folders
}

// importFolders reads a .pth file, which has a folder on each line, or setuptools' MAPPING of packages to their paths.
func importFolders(content string) (folders []string) {
	for line := range strings.Lines(content) {
		if filepath.IsAbs(line) {
			folders = append(folders, strings.TrimSpace(line))
		}
		if strings.HasPrefix(line, "MAPPING") {
			for quoted := range strings.SplitSeq(line, "'") {
				if filepath.IsAbs(quoted) {
					folders = append(folders, filepath.Dir(quoted))
				}
			}
		}
	}
	return folders
}
