package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largestSettingsFile = MiB

// Load reads the machine's defaults and then the user's file. Either may be missing.
func Load(paths Paths) (Settings, error) {
	settings := Default()
	for _, path := range []string{paths.MachineSettings, paths.Settings} {
		document, err := readDocument(path)
		if err != nil {
			return Default(), err
		}
		if err := settings.apply(document); err != nil {
			return Default(), fmt.Errorf("%s, %w", path, err)
		}
	}
	return settings, nil
}

// Stated reports whether a file gives the setting with a dotted name a value, even if that is its default.
func Stated(paths Paths, name string) bool {
	for _, path := range []string{paths.MachineSettings, paths.Settings} {
		document, _ := readDocument(path) // what cannot be read states nothing, and Load reports it
		assignments, _ := parse(document)
		if slices.ContainsFunc(assignments, func(a assignment) bool { return strings.EqualFold(a.name, name) }) {
			return true
		}
	}
	return false
}

// All yields each setting's dotted name and its value, as a file would spell it.
func (s Settings) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for _, k := range s.keys() {
			if !yield(k.name, k.get()) {
				return
			}
		}
	}
}

// Set changes the setting with a dotted name, such as admission.max_util, in memory only.
func (s *Settings) Set(name, value string) error {
	k, err := s.find(name)
	if err != nil {
		return err
	}
	if err := k.set(value); err != nil {
		return fmt.Errorf("%s: %w", k.name, err)
	}
	return nil
}

func (s *Settings) find(name string) (key, error) {
	parts := strings.Split(strings.ToLower(name), ".")
	if len(parts) == 3 && parts[0] == "clusters" {
		if parts[1] == "auto" {
			return key{}, errors.New(`a cluster cannot be named "auto", which asks for any of them: rename it`)
		}
		clusters := map[string]Cluster{parts[1]: {}}
		maps.Copy(clusters, s.Clusters)
		s.Clusters = clusters
	}
	keys := s.keys()
	if i := slices.IndexFunc(keys, func(k key) bool { return strings.EqualFold(k.name, name) }); i >= 0 {
		return keys[i], nil
	}
	last := strings.ReplaceAll(parts[len(parts)-1], "-", "_")
	if i := slices.IndexFunc(keys, func(k key) bool { return strings.HasSuffix(k.name, "."+last) }); i >= 0 {
		return key{}, fmt.Errorf("unknown setting %q: did you mean %s?", name, keys[i].name)
	}
	return key{}, fmt.Errorf("unknown setting %q: `cotenant config --defaults` lists them all", name)
}

func readDocument(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	document, err := io.ReadAll(io.LimitReader(decoded, int64(largestSettingsFile)+1))
	if err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	if Bytes(len(document)) > largestSettingsFile {
		return nil, fmt.Errorf("%s is larger than %s, so it cannot be a settings file: move it away", path, largestSettingsFile)
	}
	return document, nil
}

func (s *Settings) apply(document []byte) error {
	assignments, err := parse(document)
	if err != nil {
		return err
	}
	for _, a := range assignments {
		if err := s.Set(a.name, a.value); err != nil {
			return fmt.Errorf("line %d: %w", a.firstLine, err)
		}
	}
	return nil
}

// An assignment is one "key = value" of a file, and where it stands.
type assignment struct {
	name, value string
	firstLine   int
	span        unstable.Range // from the key to the end of the value
	spelling    string         // the key as it is written, without its table
}

// parse uses the syntax tree, not the decoder, so that a bad value can be traced to its line.
func parse(document []byte) ([]assignment, error) {
	if err := toml.Unmarshal(document, new(map[string]any)); err != nil {
		cause := strings.TrimPrefix(err.Error(), "toml: ")
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := located.Position()
			cause = fmt.Sprintf("line %d: %s", line, cause)
		}
		return nil, fmt.Errorf(`%s (this is TOML: text, sizes and durations take quotes, as in headroom = "512M")`, cause)
	}
	var parser unstable.Parser
	var table []string
	var assignments []assignment
	for parser.Reset(document); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			assignments = appendAssignments(assignments, &parser, table, node)
		} else {
			table = keyParts(node)
		}
	}
	return assignments, parser.Error()
}

func appendAssignments(assignments []assignment, parser *unstable.Parser, table []string, pair *unstable.Node) []assignment {
	parts := keyParts(pair)
	path := slices.Concat(table, parts)
	value := pair.Value()
	if value.Kind == unstable.InlineTable {
		for inner := value.Children(); inner.Next(); {
			assignments = appendAssignments(assignments, parser, path, inner.Node())
		}
		return assignments
	}
	return append(assignments, assignment{
		name: strings.Join(path, "."), value: valueText(value),
		firstLine: parser.Shape(pair.Raw).Start.Line, span: pair.Raw, spelling: strings.Join(parts, "."),
	})
}

func keyParts(node *unstable.Node) []string {
	var parts []string
	for part := node.Key(); part.Next(); {
		parts = append(parts, string(part.Node().Data))
	}
	return parts
}

func valueText(value *unstable.Node) string {
	switch value.Kind {
	case unstable.Array:
		var items []string
		for item := value.Children(); item.Next(); {
			items = append(items, valueText(item.Node()))
		}
		return strings.Join(items, ",")
	case unstable.Integer, unstable.Float:
		return strings.ReplaceAll(string(value.Data), "_", "")
	default:
		return string(value.Data)
	}
}
