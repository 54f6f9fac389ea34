package link

import (
	"slices"
	"strings"

	"cotenant/internal/base/text"
)

// hostCommands are those that take --host.
var hostCommands = []string{
	"add", "sweep", "run", "ls", "show", "logs", "wait", "why", "report", "export", "book", "status",
	"cancel", "hold", "release", "retry", "requeue", "start", "set", "rm", "pause", "resume",
}

// The parts of a sentence that Hint rewrites, and those that only look like them.
const (
	advisedCommand = "`(?P<command>(?:cotenant|sudo|loginctl|systemctl) [^`]*|top)`"
	mentionedIDs   = `\b(?P<ids>[Jj]ob ` + anyID + `|[Jj]obs ` + anyID + `(?:, ` + anyID + `)*(?: and ` + anyID + `)?|[Ss]weep s\d+)\b`
	anyID          = `(?:\S+:)?\d+`

	jobsName    = "(?: \\((?:[^()`]|\\([^()`]*\\))*\\))?"
	usersWords  = "\"[^\"`]*\""
	slurmsOwnID = `Slurm(?: stopped its)? job \d+`
	// A line of a job's log may hold anything, so it runs to the end, or to the advice for jobs that were held for it.
	lastWords = `(?:exit status \d+|killed by \w+): (?:.*\): mend it, then |.*)`
)

var hintParts = text.Pattern(strings.Join([]string{usersWords, lastWords, slurmsOwnID, advisedCommand, mentionedIDs + jobsName}, "|"))

// Hint is the function of that name, for this host.
func (h *Host) Hint(sentence string) string { return Hint(h.Name, sentence) }

// Command is Hint for a command that stands by itself.
func (h *Host) Command(command string) string { return strings.Trim(h.Hint("`"+command+"`"), "`") }

// Hint makes a sentence that was worded for a host's own users right for a reader here: the commands that it advises
// act on that host, and "job 7" becomes "job lab-02:7". A second call changes nothing, and neither does one for this machine.
func Hint(host, sentence string) string {
	if host == "" || !text.ContainsAny(sentence, "`", "ob ", "obs ", "weep ") {
		return sentence
	}
	parts := hintParts()
	command := 2 * parts.SubexpIndex("command")
	ids := 2 * parts.SubexpIndex("ids")
	var hinted strings.Builder
	copied := 0
	replace := func(from, to int, with string) {
		hinted.WriteString(sentence[copied:from])
		hinted.WriteString(with)
		copied = to
	}
	for _, at := range parts.FindAllStringSubmatchIndex(sentence, -1) {
		if from, to := at[command], at[command+1]; from >= 0 {
			replace(from, to, commandOn(host, sentence[from:to]))
		}
		if from, to := at[ids], at[ids+1]; from >= 0 {
			replace(from, to, idsOn(host, sentence[from:to]))
		}
	}
	return hinted.String() + sentence[copied:]
}

func commandOn(host, command string) string {
	name := text.Command([]string{host})
	words := strings.Split(command, " ")
	switch {
	case words[0] != "cotenant" && strings.Contains(command, "*"):
		return "ssh -t " + name + " " + text.Command([]string{command})
	case words[0] != "cotenant":
		return "ssh -t " + name + " " + command // it may ask for a password
	case slices.Contains(words, "--host"):
		return command
	case len(words) > 1 && slices.Contains(hostCommands, words[1]):
		return strings.Join(slices.Insert(words, 2, "--host", name), " ")
	}
	return "ssh " + name + " " + command
}

// idsOn takes "job 7", "sweep s3" or "jobs 4, 5 and 6".
func idsOn(host, mention string) string {
	words := strings.Split(mention, " ")
	for i, word := range words {
		if i > 0 && word != "and" && !strings.Contains(word, ":") {
			words[i] = Ref(host, word)
		}
	}
	return strings.Join(words, " ")
}
