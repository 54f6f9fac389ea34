package config

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"cotenant/internal/base/wholefile"
)

// Save changes one setting in the user's file, and keeps the rest of it, comments included.
func Save(paths Paths, name, value string) error {
	settings := Default()
	if err := settings.Set(name, value); err != nil {
		return err
	}
	k, err := settings.find(name)
	if err != nil {
		return err
	}
	document, err := readDocument(paths.Settings)
	if err != nil {
		return err
	}
	document, err = edit(document, k)
	if err != nil {
		return fmt.Errorf("%s, %w", paths.Settings, err)
	}
	if err := replaceFile(paths.Settings, document); err != nil {
		return fmt.Errorf("save the settings: %w", err)
	}
	return nil
}

// TOML spells the settings as a file that Load reads back.
func (s Settings) TOML() string {
	var out strings.Builder
	var current string
	for name, value := range s.All() {
		table, leaf := splitName(name)
		if table != current {
			current = table
			fmt.Fprintf(&out, "\n[%s]\n", table)
		}
		fmt.Fprintf(&out, "%s = %s\n", leaf, spell(value))
	}
	return strings.TrimPrefix(out.String(), "\n")
}

func splitName(name string) (table, leaf string) {
	dot := strings.LastIndexByte(name, '.')
	return name[:max(dot, 0)], name[dot+1:]
}

func spell(value any) string {
	if number, ok := value.(float64); ok && number == float64(int64(number)) {
		value = int64(number)
	}
	line, _ := toml.Marshal(map[string]any{"v": value}) // strings, numbers and lists of them always encode
	return strings.TrimSpace(strings.TrimPrefix(string(line), "v = "))
}

// edit replaces the key's assignment, or adds one to its table.
func edit(document []byte, k key) ([]byte, error) {
	assignments, err := parse(document)
	if err != nil {
		return nil, err
	}
	table, leaf := splitName(k.name)
	var edited []byte
	if i := slices.IndexFunc(assignments, func(a assignment) bool { return strings.EqualFold(a.name, k.name) }); i >= 0 {
		a := assignments[i]
		replacement := []byte(a.spelling + " = " + spell(k.get()))
		edited = slices.Concat(document[:a.span.Offset], replacement, document[a.span.Offset+a.span.Length:])
	} else {
		edited = insert(document, "["+table+"]", leaf+" = "+spell(k.get())+"\n")
	}
	if _, err := parse(edited); err != nil {
		return nil, fmt.Errorf("the table %s is not written as a [%s] section: set %s there by hand", table, table, leaf)
	}
	return edited, nil
}

func insert(document []byte, header, line string) []byte {
	if len(document) > 0 && !bytes.HasSuffix(document, []byte("\n")) {
		document = append(document, '\n')
	}
	offset := 0
	for existing := range bytes.Lines(document) {
		offset += len(existing)
		if strings.HasPrefix(strings.ToLower(strings.TrimSpace(string(existing))), header) {
			return slices.Concat(document[:offset], []byte(line), document[offset:])
		}
	}
	if len(document) > 0 {
		header = "\n" + header
	}
	return append(document, header+"\n"+line...)
}

// replaceFile never leaves half a file, and writes through a symlink, as dotfile managers make them.
func replaceFile(path string, content []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return wholefile.Write(path, content)
}
