package learn

import (
	"slices"
	"strings"
	"unicode"

	"cotenant/internal/base/text"
)

// withoutHarmless drops the arguments known not to affect memory, as --k v, --k=v and k=v, and where output is sent.
func withoutHarmless(words []string) []string {
	kept := make([]string, 0, len(words))
	for i := 0; i < len(words); i++ {
		word := words[i]
		key, value, joined := strings.Cut(word, "=")
		switch {
		case joined && harmless(key) && plain(value) && (isFlag(key) || !strings.Contains(value, " ")):
		case (isFlag(word) && harmless(word) || sendsOutput(word)) && i+1 < len(words) && isValue(words[i+1]):
			i++
		default:
			kept = append(kept, word)
		}
	}
	return kept
}

func isFlag(word string) bool {
	name := strings.TrimLeft(word, "-")
	return name != word && name != "" && unicode.IsLetter(rune(name[0]))
}

// isValue is false for what may be the next argument, after a flag that takes no value.
func isValue(word string) bool {
	return !isFlag(word) && plain(word) && !strings.Contains(word, "=") && !isSource(word)
}

// plain is false for a value that may run on into another command.
func plain(value string) bool { return !strings.ContainsAny(value, ";|&<>`(\n") }

func sendsOutput(word string) bool {
	return slices.Contains([]string{">", ">>", "2>", "2>>", "&>", "&>>", "tee"}, word)
}

// parts splits a name in any style (--batch-size, train.batchSize, BATCH_SIZE) into lower-case words.
func parts(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if !unicode.IsLetter(r) {
			r = ' '
		}
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.Fields(spaced.String())
}

// harmless reports whether a setting is known to leave memory alone. When in doubt, it does not.
func harmless(key string) bool {
	if strings.ContainsAny(key, " \t\n") || !plain(key) {
		return false
	}
	// A name alone is a run's, but Hydra's model.name is not; any other setting means the same in every group.
	switch strings.Join(parts(key), "_") {
	case "name", "tag", "tags", "id", "notes", "comment", "project", "group", "out", "output", "log", "port", "hydra_run_dir":
		return true
	}
	if group := parts(key); len(group) > 1 && slices.Contains([]string{"wandb", "mlflow", "comet"}, group[0]) {
		return true
	}
	switch strings.Join(parts(key[strings.LastIndexByte(key, '.')+1:]), "") {
	case "seed", "randomseed", "manualseed", "rngseed", "dataseed", "randomstate", "fold", "trial", "repeat",
		"lr", "learningrate", "baselr", "maxlr", "minlr", "initlr", "lrdecay", "weightdecay", "wd",
		"warmup", "warmupsteps", "warmupratio", "warmupepochs", "patience",
		"epochs", "nepochs", "numepochs", "maxepochs", "numtrainepochs", "maxiters", "maxtrainsteps",
		"runname", "runid", "rundir", "jobname", "expname", "expdir", "experimentname", "projectname",
		"outdir", "outfile", "outpath", "outputdir", "outputfile", "outputpath", "resultsdir", "workdir", "defaultrootdir",
		"savedir", "savepath", "savesteps", "saveevery", "saveinterval",
		"logdir", "logfile", "logpath", "loglevel", "logevery", "loginterval", "loggingdir", "loggingsteps",
		"masterport", "mainprocessport":
		return true
	}
	return false
}

// suggestsMemory reports whether a parameter or flag of this name is likely to change how much memory is used.
func suggestsMemory(name string) bool {
	return slices.ContainsFunc(parts(name), func(part string) bool {
		switch part {
		case "b", "bs", "bsz", "mb", "mbs", "gbs", "len", "seq", "ctx", "res", "dim", "dims", "d", "n", "net", "arch", "cfg", "conf",
			"fp", "bf", "amp", "bits", "rank", "mem", "tp", "pp", "zero", "heads", "head", "units", "ckpt", "envs", "opt", "ff", "ffn":
			return true
		}
		return text.ContainsAny(part, "batch", "size", "length", "seqlen", "maxlen", "model", "layer", "precision", "config", "width",
			"height", "depth", "hidden", "channel", "embd", "embed", "token", "context", "resolution", "imgsz", "crop", "patch",
			"dtype", "quant", "memory", "backbone", "architecture", "network", "encoder", "decoder", "expert", "beam", "frame",
			"vocab", "block", "filter", "feature", "optimi", "checkpoint", "accum", "nproc", "nhead", "buffer", "chunk", "dataset",
			"variant", "preset", "recipe", "lora")
	})
}

// variableCounts reports whether a variable bears on memory even though nothing that the job names mentions it.
func variableCounts(name string) bool {
	if slices.Contains([]string{"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"}, name) {
		return true
	}
	if variesBySession(name) || harmless(name) {
		return false
	}
	return suggestsMemory(name) || text.HasAnyPrefix(name, "PYTORCH_", "XLA_", "JAX_", "TF_", "VLLM_", "CUPY_")
}

// variesBySession is true of what a terminal, a login or this queue sets.
func variesBySession(name string) bool {
	return text.HasAnyPrefix(name, "HIST", "XCURSOR_", "XDG_", "SSH_", "TMUX", "VSCODE_", "MEMORY_PRESSURE_", "COTENANT_", "SLURM_", "MASTER_") ||
		strings.HasSuffix(name, "_TOKEN") ||
		slices.Contains([]string{"_", "PWD", "OLDPWD", "SHLVL", "TERM", "DISPLAY", "LINES", "COLUMNS", "CUDA_VISIBLE_DEVICES"}, name)
}
