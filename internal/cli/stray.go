package cli

import (
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
)

var (
	assignmentWord = text.Pattern(`^[A-Za-z_][\w.-]*=`)
	idsWord        = text.Pattern(`^s?\d[\d,-]*$`)
)

// checkStrayWords refuses words that were meant for the flag before them, and would become the command.
func checkStrayWords(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || cmd.ArgsLenAtDash() >= 0 || cmd.Name() == "set" || cmd.Flags().Changed("file") {
		return nil
	}
	flag, value := lastFlag(len(args))
	name, _, _ := strings.Cut(value, "=")
	isStray := func(word string) bool {
		if flag == "--param" && strings.HasPrefix(word, name+"=") {
			return true
		}
		return idsWord().MatchString(word) && !mayBeProgram(word)
	}
	end := slices.IndexFunc(args, func(word string) bool { return !isStray(word) })
	if end <= 0 && slices.Contains(args, "--") && !beginsCommand(args) {
		end = slices.IndexFunc(args, func(word string) bool { return strings.HasPrefix(word, "--") })
	}
	if end <= 0 {
		return nil
	}
	stray := args[:end]
	if flag == "" {
		return usageErrorf("%s is no program and belongs to no flag: put flags first, then --, then the command", text.Command(stray))
	}
	cure := value + " " + strings.Join(stray, " ")
	if slices.Contains([]string{"--param", "--after", "--after-any", "--on"}, flag) {
		cure = value
		for _, word := range stray {
			cure = strings.TrimSuffix(cure, ",") + joinValue(flag, name, word)
		}
	} else {
		cure = text.Command([]string{cure})
	}
	return usageErrorf("%s takes one word, so %s would become the command: write %s %s", flag, text.Command(stray), flag, cure)
}

func joinValue(flag, name, word string) string {
	rest, sameName := strings.CutPrefix(word, name+"=")
	if flag == "--param" && !sameName && assignmentWord().MatchString(word) {
		return " --param " + word
	}
	return "," + strings.TrimPrefix(rest, ",")
}

// lastFlag gives the flag and the value that were typed just before the last arguments.
func lastFlag(arguments int) (flag, value string) {
	before := os.Args[:max(len(os.Args)-arguments, 0)]
	if len(before) < 2 {
		return "", ""
	}
	last := before[len(before)-1]
	if flag, value, joined := strings.Cut(last, "="); joined && strings.HasPrefix(flag, "--") {
		return flag, value
	}
	if flag := before[len(before)-2]; strings.HasPrefix(flag, "--") && !strings.HasPrefix(last, "--") {
		return flag, last
	}
	return "", ""
}

// beginsCommand reports whether the first word that is no VAR=value may be a program.
func beginsCommand(args []string) bool {
	i := slices.IndexFunc(args, func(word string) bool { return !assignmentWord().MatchString(word) })
	return !strings.HasPrefix(args[i], "-") && mayBeProgram(args[i])
}

// mayBeProgram allows for a path that is yet to be built, a sweep's placeholder and a shell's line.
func mayBeProgram(word string) bool {
	found, _ := exec.LookPath(word)
	return found != "" || strings.ContainsAny(word, "/{ ")
}
