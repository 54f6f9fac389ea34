package released

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// Each is run, in this order, on a queue that fill has made.
var reportingCommands = []string{
	"version", "config", "daemon status", "doctor", "status", "why", "why " + waiting, "why " + running, "why --at 0s", "report",
	"ls", "ls --all", "ls s1", "show " + succeeded, "show " + failed, "show " + held, "show " + running, "show " + waiting, "show 4",
	"export s1", "wait " + succeeded, "wait " + failed, "wait --timeout 1ms " + running,
	"add --hold", "set 8 --priority 3", "cancel 8", "rm 8", "hold " + waiting, "release " + waiting,
	"show 999", "cancel 999", "add --mem 8", "ls --no-such-flag",
	"kernels occupancy --arch sm_86 --threads 256 --regs 32",
	"replay --gpus 2 --gpu-memory 24G --jobs slow-start.csv",
}

type answer struct {
	status int
	// types has the JSON type of every value that is not null, by its path.
	types map[string]string
}

func TestJSONKeysAndExitStatuses(t *testing.T) {
	t.Parallel()
	old := answers(fill(t, rig.Released(t).Binary))
	current := answers(fill(t, "cotenant"))
	keys := 0
	for _, command := range reportingCommands {
		was, is := old[command], current[command]
		if is.status != was.status {
			t.Errorf("%s: exit status %d, and it was %d", command, is.status, was.status)
		}
		for path, wanted := range was.types {
			keys++
			got, found := is.types[path]
			if !found && !inEmptyList(path, is.types) {
				t.Errorf("%s: %s is gone", command, path)
			}
			if found && got != wanted && got != null && wanted != null {
				t.Errorf("%s: %s is a %s, and was a %s", command, path, got, wanted)
			}
		}
	}
	if keys < 800 {
		t.Errorf("only %d keys were compared", keys)
	}
}

const null = "<nil>"

// inEmptyList excuses the keys of findings, which come and go with the readings.
func inEmptyList(path string, types map[string]string) bool {
	list, _, within := strings.Cut(path, "findings[]")
	_, listed := types[list+"findings"]
	_, filled := types[list+"findings[]"]
	return within && listed && !filled
}

func answers(q queue) map[string]answer {
	q.Exec("cp", filepath.Join(rig.Root(), "internal", "testing", "rig", "workloads", "slow-start.csv"), ".")
	all := map[string]answer{}
	for _, command := range reportingCommands {
		args := append(strings.Fields(command), "--json")
		if args[0] == "add" {
			args = append(args, "--", "true")
		}
		result := q.Try(q.binary, args...)
		types := map[string]string{}
		if result.Stdout != "" {
			collectTypes(types, "", q.decode(result.Stdout))
		}
		all[command] = answer{result.Status, types}
	}
	return all
}

func collectTypes(types map[string]string, path string, value any) {
	if value != nil || types[path] == "" {
		types[path] = fmt.Sprintf("%T", value)
	}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			collectTypes(types, path+"."+key, member)
		}
	case []any:
		for _, element := range value {
			collectTypes(types, path+"[]", element)
		}
	}
}
