package failure

import (
	"slices"
	"strings"
	"unicode"

	"cotenant/internal/base/text"
)

// Telling gives at most n lines, in their order and safe to print, that best say why a job failed. The cause
// comes before what launchers and libraries print on their way out, so these need not be the last lines.
// With n = 1 it is the error's own message.
func Telling(lines []string, n int) []string {
	lines = slices.DeleteFunc(cleaned(lines), isNoise)
	if n <= 0 || len(lines) == 0 {
		return nil
	}
	cause := len(lines) - 1
	best := ordinary
	for i, line := range lines {
		weight := weigh(line)
		if weight >= max(best, complaint) {
			cause = i
			best = weight
		}
	}
	// A traceback leads up to its exception, while any other complaint may be followed by its details.
	end := cause + 1
	if best == complaint {
		end = min(cause+n, len(lines))
	}
	return lines[max(0, end-n):end]
}

type weight int

const (
	ordinary weight = iota
	complaint
	aftermath // an exception that only reports another's
	exception
)

func weigh(line string) weight {
	_, raised := exceptionName(line)
	if raised {
		if text.ContainsAny(line, "ChildFailedError", "CalledProcessError", "SignalException", "ProcessRaisedException", "ProcessExitedException",
			"DistBackendError", "DistNetworkError", "Connection closed by peer", "Connection reset by peer", "BrokenPipeError",
			"Engine core initialization failed") {
			return aftermath
		}
		return exception
	}
	if meaningOf(line) == certain {
		return aftermath
	}
	lower := strings.ToLower(line)
	if !strings.Contains(lower, "warn") && text.ContainsAny(lower, "error:", "error]", "[error", "fatal", "panic", "segmentation fault", "core dumped",
		"killed", "not found", "no such file", "permission denied", "no space left", "assertion", "what():", "unbound variable") {
		return complaint
	}
	return ordinary
}

// exceptionName reads a line such as "[rank0]: torch.OutOfMemoryError: …", which ends a Python traceback.
func exceptionName(line string) (string, bool) {
	line = withoutRank(line)
	name, _, _ := strings.Cut(line, ":")
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != '_' }) {
		return "", false
	}
	name = name[strings.LastIndexByte(name, '.')+1:]
	raised := slices.ContainsFunc([]string{"Error", "Exception", "KeyboardInterrupt", "StopIteration"}, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
	return name, raised && name != "Error"
}

// withoutRank drops the tag that a launcher puts before the lines of each of its processes.
func withoutRank(line string) string {
	for _, brackets := range []string{"[]", "()"} {
		_, rest, closed := strings.Cut(line, brackets[1:])
		if closed && line[0] == brackets[0] {
			return strings.TrimPrefix(strings.TrimPrefix(rest, ":"), " ")
		}
	}
	return line
}

func isNoise(line string) bool {
	if strings.Trim(withoutRank(line), " ^~=-*") == "" {
		return true
	}
	if strings.HasPrefix(line, "wandb: ") && !strings.Contains(line, "ERROR") {
		return true
	}
	return text.ContainsAny(line, "Set the environment variable HYDRA_FULL_ERROR", "destroy_process_group() was not called")
}
