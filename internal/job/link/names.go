package link

import (
	"strconv"
	"strings"

	"cotenant/internal/base/hostname"
	"cotenant/internal/base/text"
)

// ID spells a job's id as the other commands take it: 7 here, and lab-02:7 there.
func (h *Host) ID(id int) string { return RefOf(h.Name, id) }

// Spell is ID for a range, a list or a sweep.
func (h *Host) Spell(target string) string { return Ref(h.Name, target) }

// Ref is Spell for a host that is known by its name, which is empty for this machine.
func Ref(host, target string) string {
	if host == "" {
		return target
	}
	return host + ":" + target
}

// RefOf is ID for a host that is known by its name.
func RefOf(host string, id int) string { return Ref(host, strconv.Itoa(id)) }

// SweepRef is RefOf for a sweep: s3 here, and lab-02:s3 there.
func SweepRef(host string, id int) string { return Ref(host, "s"+strconv.Itoa(id)) }

// IDs is ID for each.
func (h *Host) IDs(ids []int) []string {
	spelled := make([]string, len(ids))
	for i, id := range ids {
		spelled[i] = h.ID(id)
	}
	return spelled
}

// Says puts the host's name before a sentence about it, unless it is this machine.
func (h *Host) Says(sentence string) string {
	if !h.Remote() {
		return sentence
	}
	return h.Name + ": " + sentence
}

// A Named is a job, a range, a sweep, a state or a name, on a machine. Without a host, that is this one.
type Named struct{ Host, Target string }

// ParseRefs reads a command's arguments. A host counts for the rest of its list, as in lab-02:4,7-9, and the others are on unnamed.
// isJobName is asked about each word that looks like NAME:ID, since a job may be called llama:7.
func ParseRefs(args []string, unnamed string, isJobName func(Named) bool) []Named {
	var refs []Named
	for _, arg := range args {
		host := unnamed
		for word := range strings.SplitSeq(arg, ",") {
			word = strings.TrimSpace(word)
			ref, isRef := cutRef(word)
			if !isRef || isJobName(ref) {
				ref = Named{host, word}
			}
			host = ref.Host
			refs = append(refs, ref)
		}
	}
	return refs
}

var numbered = text.Pattern(`^(?i)(s?\d+|\d+-\d+|last)$`)

// cutRef reads NAME:ID, where ID may also be a range, a sweep or last.
func cutRef(word string) (ref Named, ok bool) {
	colon := strings.LastIndexByte(word, ':')
	if colon < 0 || !numbered().MatchString(word[colon+1:]) || hostname.Check(word[:colon]) != nil {
		return ref, false
	}
	return Named{word[:colon], word[colon+1:]}, true
}
