package learn

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"cotenant/config"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
)

const (
	largestRead  = config.MiB // a larger file is known by its size and time
	mostFollowed = 300        // files reached from one that a command names
)

// files digests scripts and settings files, with all that they refer to.
type files struct {
	context job.Context
	// folder is where this machine has the files of the context's folder.
	folder string
	trees  map[start]string
}

// A start is a file that a command names, and the folder that the command runs in.
type start struct{ dir, path string }

func newFiles(c job.Context) *files {
	return &files{context: c, folder: string(c.Dir), trees: map[start]string{}}
}

// moved leaves alone a path outside from.
func moved(path, from, to string) string {
	if rest, inside := strings.CutPrefix(path+"/", from+"/"); inside && from != to {
		return filepath.Join(to, rest)
	}
	return path
}

// behind gives a digest for each file that a job's command names.
func (f *files) behind(spec job.Spec) (digests []string) {
	dir := string(f.context.Dir)
	for _, call := range spec.Calls() {
		words := withoutHarmless(call)
		if len(words) == 2 && words[0] == "cd" {
			dir = f.resolve(dir, words[1])
			continue
		}
		for _, name := range namedIn(words) {
			from := start{dir, f.resolve(dir, name)}
			tree, known := f.trees[from]
			if !known {
				tree = f.tree(from)
				f.trees[from] = tree
			}
			digests = append(digests, tree)
		}
	}
	return digests
}

func namedIn(words []string) (names []string) {
	program := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	for i, word := range words {
		value := strings.TrimPrefix(word[strings.IndexByte(word, '=')+1:], "@")
		switch {
		case i > 0 && words[i-1] == "-m":
			names = append(names, moduleFiles(word)...)
		case i == 0 && word == "make":
			names = append(names, "Makefile")
		case isSource(value), hasExtension(value, ".json", ".txt"), i == program && strings.Contains(word, "/"):
			names = append(names, value)
		}
	}
	return names
}

func moduleFiles(module string) []string {
	path := strings.ReplaceAll(strings.TrimLeft(module, "."), ".", "/")
	return []string{path + ".py", filepath.Join(path, "__init__.py"), filepath.Join(path, "__main__.py")}
}

func isSource(name string) bool {
	return hasExtension(name, ".py", ".sh", ".bash", ".jl", ".r", ".lua", ".yaml", ".yml", ".toml", ".gin", ".cfg", ".conf", ".ini", ".env", ".jsonnet")
}

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

func (f *files) resolve(dir, name string) string {
	if rest, atHome := strings.CutPrefix(name, "~/"); atHome {
		name = "$HOME/" + rest
	}
	name = os.Expand(strings.Trim(name, `"`), f.context.Getenv)
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(dir, name)
}

func (f *files) tree(from start) string {
	jobFolder := string(f.context.Dir)
	var found []string
	seen := map[string]bool{}
	queue := []string{from.path}
	count := 0
	for len(queue) > 0 && count < mostFollowed {
		path := queue[0]
		queue = queue[1:]
		if seen[path] {
			continue
		}
		seen[path] = true
		content, exists := read(moved(path, jobFolder, f.folder))
		if !exists {
			continue
		}
		count++
		found = append(found, path, digest([]string{content}))
		found = append(found, f.mentioned(content)...)
		for _, name := range references(content) {
			for _, dir := range slices.Compact([]string{filepath.Dir(path), filepath.Dir(from.path), from.dir}) {
				queue = append(queue, f.expand(f.resolve(dir, name), name)...)
			}
		}
	}
	return digest(found)
}

func read(path string) (content string, exists bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	if config.Bytes(info.Size()) <= largestRead {
		if data, err := os.ReadFile(path); err == nil {
			return string(data), true
		}
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano()), true
}

// references lists the files that a script may read its settings from. A name that ends in / is Hydra's folder.
func references(content string) (names []string) {
	if strings.Contains(content, "\x00") {
		return nil
	}
	for line := range strings.Lines(content) {
		words := strings.FieldsFunc(line, func(r rune) bool { return !isNamePart(r) && !strings.ContainsRune("./-~", r) })
		for i, word := range words {
			switch {
			case i > 0 && words[i-1] == "config_path" && !isSource(word):
				names = append(names, word+"/")
			case i > 0 && (words[0] == "import" || words[i-1] == "-m"), i == 1 && words[0] == "from":
				names = append(names, moduleFiles(word)...)
			case i > 2 && words[0] == "from" && words[2] == "import":
				names = append(names, moduleFiles(words[1] + "." + word)[0])
			// Most JSON files that a script names are its results, which change with every run.
			case isSource(word), hasExtension(word, ".json") && text.ContainsAny(strings.ToLower(word), "conf", "cfg", "param", "setting", "args"):
				names = append(names, word)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// expand gives the YAML files in a folder of settings, or else the path itself.
func (f *files) expand(path, name string) (paths []string) {
	if !strings.HasSuffix(name, "/") {
		return []string{path}
	}
	jobFolder := string(f.context.Dir)
	path = moved(path, jobFolder, f.folder)
	visited := 0
	_ = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		visited++
		switch {
		case visited > 10*mostFollowed:
			return fs.SkipAll
		case err == nil && entry.IsDir() && file != path && (text.HasAnyPrefix(entry.Name(), ".") || slices.Contains([]string{"outputs", "multirun", "wandb"}, entry.Name())):
			return fs.SkipDir
		case hasExtension(file, ".yaml", ".yml"):
			paths = append(paths, moved(file, f.folder, jobFolder))
		}
		return nil
	})
	return paths
}

// mentioned gives the entries of the environment whose names occur in a script.
func (f *files) mentioned(content string) (entries []string) {
	for _, entry := range f.context.Env {
		name, _, _ := strings.Cut(entry, "=")
		if name != "" && !variesBySession(name) && !harmless(name) && containsWord(content, name) {
			entries = append(entries, entry)
		}
	}
	slices.Sort(entries)
	return entries
}

// expanded gives the entries that a shell would put into a command.
func (f *files) expanded(command string) []string {
	if !strings.Contains(command, "$") {
		return nil
	}
	return f.mentioned(command)
}

func containsWord(content, word string) bool {
	for from := 0; ; {
		i := strings.Index(content[from:], word)
		if i < 0 {
			return false
		}
		first := from + i
		from = first + len(word)
		if (first == 0 || !isNamePart(rune(content[first-1]))) && (from == len(content) || !isNamePart(rune(content[from]))) {
			return true
		}
	}
}

func isNamePart(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
