package container

import (
	"slices"
	"strconv"
	"strings"
)

// An option is one flag of a command, under its long name.
type option struct {
	name, value string
	// words spell it. Letters that were written together, as in -it, are apart.
	words []string
}

type options []option

func (all options) words() (words []string) {
	for _, o := range all {
		words = append(words, o.words...)
	}
	return words
}

func (all options) last(name string) string {
	for _, o := range slices.Backward(all) {
		if o.name == name {
			return o.value
		}
	}
	return ""
}

func (all options) on(name string) bool {
	on, _ := strconv.ParseBool(all.last(name))
	return on
}

// A grammar tells a command's flags from what follows them. It lists the switches, and every other flag takes a value.
type grammar struct {
	switches []string
	// letters gives the long names of the short flags that matter.
	letters map[byte]string
}

var sudoFlags = grammar{
	switches: strings.Fields(`A B b E e H i K k l N n P S s V v askpass bell background preserve-env set-home login reset-timestamp
		no-update non-interactive preserve-groups stdin shell`),
}

var globalFlags = map[Engine]grammar{
	Docker: {strings.Fields("D v debug tls tlsverify version help"), map[byte]string{'H': "host", 'c': "context"}},
	Podman: {strings.Fields("r v remote syslog transient-store noout version help"), map[byte]string{'c': "connection"}},

	Apptainer: {switches: strings.Fields("d h q s v debug help nocolor quiet silent verbose version build-config")},
}

var dockerRunFlags = grammar{
	switches: strings.Fields(`P q detach disable-content-trust env-host help http-proxy init interactive no-healthcheck no-hostname no-hosts
		oom-kill-disable passwd privileged publish-all quiet read-only read-only-tmpfs replace rm rmi rootfs sig-proxy tls-verify tty
		unsetenv-all use-api-socket`),
	letters: map[byte]string{'d': "detach", 'e': "env", 'i': "interactive", 't': "tty"},
}

var runFlags = map[Engine]grammar{
	Docker: dockerRunFlags,
	Podman: dockerRunFlags,
	Apptainer: {
		switches: strings.Fields(`c C e f i n p u w allow-setuid boot cleanenv compat contain containall disable-cache docker-login fakeroot help
			ipc keep-privs net no-eval no-home no-https no-init no-pid no-privs no-umask nv nvccli oci oom-kill-disable passphrase pid rocm
			sharens unsquash userns uts writable writable-tmpfs`),
		letters: map[byte]string{'h': "help"},
	},
}

var startFlags = grammar{strings.Fields("all attach interactive latest sig-proxy l"), map[byte]string{'a': "attach", 'i': "interactive"}}

var composeFlags = grammar{switches: strings.Fields("all-resources compatibility dry-run no-ansi verbose")}

// composeRunFlags are those of its run and exec.
var composeRunFlags = grammar{
	switches: slices.Concat(dockerRunFlags.switches, strings.Fields("T build no-deps no-TTY no-tty quiet-pull remove-orphans service-ports use-aliases")),
	letters:  dockerRunFlags.letters,
}

var endFlags = grammar{strings.Fields("a f i l v all force ignore link volumes"), map[byte]string{'s': "signal"}}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

// read takes the flags that words begin with.
func (g grammar) read(words []string) (found options, rest []string) {
	for len(words) > 0 && isFlag(words[0]) {
		var lacksValue bool
		found, lacksValue = g.readWord(found, words[0])
		words = words[1:]
		// A flag that is newer than the lists may be a switch. A value may be a negative number.
		if lacksValue && len(words) > 0 && !strings.HasPrefix(words[0], "--") {
			last := &found[len(found)-1]
			last.value = words[0]
			last.words = append(last.words, words[0])
			words = words[1:]
		}
	}
	return found, words
}

// hasAny looks for switches anywhere, for a command whose flags may follow its names.
func (g grammar) hasAny(words []string, switches ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		flags, _ := g.read([]string{word})
		return slices.ContainsFunc(switches, flags.on)
	})
}

func (g grammar) readWord(found options, word string) (all options, lacksValue bool) {
	if !strings.HasPrefix(word, "--") {
		return g.readLetters(found, word[1:])
	}
	name, value, hasValue := strings.Cut(word[2:], "=")
	isSwitch := slices.Contains(g.switches, name)
	if isSwitch && !hasValue {
		value = "true"
	}
	return append(found, option{name, value, []string{word}}), !isSwitch && !hasValue
}

func (g grammar) readLetters(found options, letters string) (all options, lacksValue bool) {
	for ; letters != ""; letters = letters[1:] {
		name, known := g.letters[letters[0]]
		if !known {
			name = letters[:1]
		}
		if !slices.Contains(g.switches, name) || strings.HasPrefix(letters[1:], "=") {
			value := strings.TrimPrefix(letters[1:], "=")
			return append(found, option{name, value, []string{"-" + letters}}), len(letters) == 1
		}
		found = append(found, option{name, "true", []string{"-" + letters[:1]}})
	}
	return found, false
}
