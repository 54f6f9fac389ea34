package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/internal/admit/machine"
	"cotenant/internal/testing/rig"
)

func TestAnIdleHolderAndItsWaiterAreBothTold(t *testing.T) {
	n := newNight(t, 24576)
	hooked := filepath.Join(n.Dir, "hooked")
	n.Configure(rig.FastSettings + "[diagnose]\nidle_after = '1s'\n[hooks]\non_finding = 'echo $COTENANT_HOOK_FINDING >> " + hooked + "'\n")
	holder := newTenant(t, n.Machine, 61001, "")
	notebook := n.Command("gpurig", "job", "--mem", "2048", "--work", "0", "--hold", "600")
	notebook.Env = append(notebook.Env, "CUDA_VISIBLE_DEVICES=0")
	notebook.SysProcAttr = holder.command().SysProcAttr
	notebook.Dir = holder.dir
	n.check(notebook.Start())
	t.Cleanup(func() {
		_ = notebook.Process.Kill()
		_ = notebook.Wait()
	})
	rig.Eventually(t, "the notebook is on the GPU", func() bool { return len(rig.JSON[machine.View](n.Machine, "status").GPUs[0].Processes) == 1 })

	id := n.Run("add", "--name", "train", "--", "true")
	const reminder = "is idle on GPU 0, and keeps train (root) waiting"
	rig.Eventually(t, "its user is told", func() bool {
		said, _ := holder.command("status").CombinedOutput()
		return strings.Contains(string(said), reminder)
	})
	dashboard := rig.NewTerminal(t, rig.Window{Columns: 160, Rows: 30}, holder.command())
	dashboard.Await(reminder)
	if said := n.Try("cotenant", "ls").Stderr; said != "" {
		t.Errorf("the waiter is told %q", said)
	}
	n.awaitFile("hooked")
	if ran, _ := os.ReadFile(hooked); strings.Count(string(ran), "idle-holder") != 1 {
		t.Errorf("the hook ran for %q", ran)
	}

	_, hint, _ := strings.Cut(n.show(id).Reason, "; --mem ")
	memory, found := strings.CutSuffix(hint, " would fit")
	if !found {
		t.Fatalf("the job is told %q", n.show(id).Reason)
	}
	n.Run("set", id, "--mem", memory)
	n.Run("wait", "--timeout", "40s", id)
}
