package cli

import "testing"

func TestEachCommandIsBuiltAloneUnderItsOwnName(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		alone := newRoot(cmd.Name()).Commands()
		if len(alone) != 1 || alone[0].Name() != cmd.Name() || alone[0].GroupID != cmd.GroupID {
			t.Errorf("%s: %d commands were built, the first being %s", cmd.Name(), len(alone), alone[0].Name())
		}
	}
}
