package released

import (
	"go/types"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"cotenant/internal/testing/rig"
)

func TestExportedNames(t *testing.T) {
	t.Parallel()
	old := publicPackages(t, rig.Released(t).Source)
	current := publicPackages(t, rig.Root())
	for _, change := range apidiff.ModuleChanges(old, current).Changes {
		if !change.Compatible && !onlyMoved(change.Message) {
			t.Error(change.Message)
		}
	}
}

// onlyMoved tells a change in the folder of an internal type, which no outside program can name.
func onlyMoved(message string) bool {
	_, both, changed := strings.Cut(message, ": changed from ")
	before, after, _ := strings.Cut(internalFolder.ReplaceAllString(both, ""), " to ")
	return changed && before == after
}

var internalFolder = regexp.MustCompile(`cotenant/internal/(\w+/)*`)

func publicPackages(t *testing.T, source string) *apidiff.Module {
	config := &packages.Config{Dir: source, Mode: packages.NeedName | packages.NeedTypes, BuildFlags: []string{rig.RaceFlag}}
	loaded, err := packages.Load(config, "./config", "./monitor", "./scheduler", "./ui", "./ui/smview")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("load %s: %v", source, err)
	}
	var public []*types.Package
	for _, p := range loaded {
		public = append(public, p.Types)
	}
	return &apidiff.Module{Path: "cotenant", Packages: public}
}
