// Package learn tells which jobs are alike, and remembers what each kind has needed.
//
// Jobs are alike for memory when they have the same folder, GPU count and command, the same scripts and
// settings files, and the same variables that bear on memory. Only arguments known not to matter are ignored:
// seeds, learning rates, counts of epochs, and the names of runs, logs and outputs. The files are those that
// the command names, and those that they name in turn: local Python imports, settings files and Hydra's folder.
// The variables are those that the command or its files mention, and those with names such as BATCH_SIZE.
//
// The jobs of a sweep are alike for memory unless they differ in a parameter whose name or flag suggests memory
// (batch, size, length, model, dim, layers, precision, config…), or whose value is a script or a settings file.
//
// Jobs are alike for failure when they have the same folder, and the same sweep template or the same command
// but for its numbers.
package learn

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"cotenant/internal/job"
)

// A Classifier tells the kinds of the jobs of one submission. It reads each file once, so make a new one
// to see later edits. It is not safe for concurrent use.
type Classifier struct {
	context   job.Context
	variables string // a digest of those that always count
	files     *files
	sweeps    map[string]string // memory digests, by the command that a sweep's parameters leave
}

// NewClassifier returns a Classifier for jobs that run in a context.
func NewClassifier(c job.Context) *Classifier {
	return &Classifier{context: c, variables: digestVariables(c.Env), files: newFiles(c), sweeps: map[string]string{}}
}

// NewClassifierOfCopy is for jobs that run on another machine, in a folder whose files this one has in own.
func NewClassifierOfCopy(there job.Context, own job.Path) *Classifier {
	c := NewClassifier(there)
	c.files.folder = string(own)
	return c
}

// lastVariables spares a run of jobs from one shell half a millisecond each, at their submission and again at their start.
var lastVariables atomic.Pointer[digestedEnv]

type digestedEnv struct {
	env    job.Words
	digest string
}

func digestVariables(env job.Words) string {
	if last := lastVariables.Load(); last != nil && slices.Equal(last.env, env) {
		return last.digest
	}
	variables := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !variableCounts(name)
	})
	slices.Sort(variables)
	digested := &digestedEnv{slices.Clone(env), digest(variables)}
	lastVariables.Store(digested)
	return digested.digest
}

// Kind classifies a job. The sweep is nil unless the job's command was made from its template.
func (c *Classifier) Kind(spec job.Spec, sweep *job.Sweep) job.Kind {
	folder := string(c.context.Dir)
	if sweep == nil || len(sweep.Template) == 0 {
		return job.Kind{Memory: c.memory(spec), Failure: digest([]string{folder}, withoutNumbers(spec.Command))}
	}
	spec.Command = fillDecisive(sweep.Template, spec.Params)
	key := digest([]string{strconv.Itoa(spec.GPUs), strconv.FormatBool(spec.Shell)}, spec.Command)
	if _, known := c.sweeps[key]; !known {
		c.sweeps[key] = c.memory(spec)
	}
	return job.Kind{Memory: c.sweeps[key], Failure: digest([]string{folder, "sweep"}, sweep.Template)}
}

func (c *Classifier) memory(spec job.Spec) string {
	words := withoutHarmless(spec.Command)
	if spec.Shell {
		// The text itself counts, since a list of its calls leaves out loops and redirections.
		words = withoutHarmless(strings.Fields(strings.Join(spec.Command, " ")))
	}
	return digest(
		[]string{string(c.context.Dir), strconv.Itoa(spec.GPUs), c.variables},
		words, c.files.behind(spec), c.files.expanded(strings.Join(words, " ")),
	)
}

// fillDecisive fills in the parameters that may change a job's memory, and leaves the other placeholders.
func fillDecisive(template job.Words, params []job.Param) job.Words {
	var pairs []string
	for _, param := range params {
		placeholder := "{" + param.Name + "}"
		if suggestsMemory(param.Name) || isSource(param.Value) || standsInDecisivePlace(template, placeholder) {
			pairs = append(pairs, placeholder, param.Value)
		}
	}
	if len(pairs) == 0 {
		return template
	}
	replacer := strings.NewReplacer(pairs...)
	filled := make(job.Words, len(template))
	for i, word := range template {
		filled[i] = replacer.Replace(word)
	}
	return filled
}

func standsInDecisivePlace(template job.Words, placeholder string) bool {
	flag := ""
	for _, word := range template {
		for field := range strings.FieldsSeq(word) {
			before, _, found := strings.Cut(field, placeholder)
			if found && (suggestsMemory(before) || suggestsMemory(flag) || isSource(field)) {
				return true
			}
			// A flag governs every value up to the next one, as in --size {width} {height}.
			if isFlag(field) {
				flag = field
			}
			if strings.Contains(field, "=") {
				flag = ""
			}
		}
	}
	return false
}

func withoutNumbers(words []string) []string {
	masked := make([]string, len(words))
	for i, word := range words {
		var out []byte
		inNumber := false
		for _, b := range []byte(word) {
			digit := '0' <= b && b <= '9'
			switch {
			case digit && !inNumber:
				out = append(out, '#')
				inNumber = true
			case !digit && (!inNumber || !strings.ContainsRune(".e-", rune(b))):
				out = append(out, b)
				inNumber = false
			}
		}
		masked[i] = string(out)
	}
	return masked
}

func digest(lists ...[]string) string {
	var encoded []byte
	for _, list := range lists {
		encoded = binary.AppendUvarint(encoded, uint64(len(list)))
		for _, word := range list {
			encoded = append(binary.AppendUvarint(encoded, uint64(len(word))), word...)
		}
	}
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:12])
}
