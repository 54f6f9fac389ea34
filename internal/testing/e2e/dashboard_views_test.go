package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// picture draws the screen into the folder $COTENANT_PICTURES, if that is set. $COTENANT_PICTURES_LIGHT makes it light.
func picture(term *rig.Terminal, name string) {
	if folder := os.Getenv("COTENANT_PICTURES"); folder != "" {
		palette := map[bool]rig.Palette{false: rig.Dark, true: rig.Light}[os.Getenv("COTENANT_PICTURES_LIGHT") != ""]
		term.Picture(filepath.Join(folder, name+".png"), palette)
	}
}

// busyWorkstation has outsiders, a hot GPU, and jobs in every state.
func busyWorkstation(t *testing.T) *rig.Machine {
	m := rig.New(t, 24576, 24576, 49152, 81920)
	m.Configure(rig.FastSettings + "\n[diagnose]\nidle_after = '1s'\n")
	m.Start("sh", "-c", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1 gpurig job --mem 20000 --work 0 --hold 600")
	m.Start("sh", "-c", "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=2 gpurig job --mem 9000 --util 45 --work 600")
	m.Exec("gpurig", "set", "2", "temp_c", "88")
	m.Exec("gpurig", "set", "2", "throttle", "32")
	add := func(flags, command string) {
		m.Run(append(strings.Fields("add --shell "+flags+" --"), command)...)
	}
	add("--name prepare --gpus 0", "echo 1281167 images")
	add("--name eval --mem 2G --on 0", "echo 'Traceback (most recent call last):'; echo 'KeyError: top5'; exit 1")
	m.Try("cotenant", "wait")
	add("--name resnet --mem 12G --util 60 --on 0", "seq -f 'epoch %g/90' 31; gpurig job --mem 9000 --util 60 --work 600 >/dev/null")
	add("--name llama-lora --mem 18G --on 1", "true")
	add("--name ablation --hold --priority 2", "true")
	m.Run(strings.Fields("sweep --name grid --mem 20G --util 30 --on 3 --param w=0,0,600,600,600,600,600,600 -- gpurig job --mem 15000 --util 30 --work {w}")...)
	return m
}

func TestDashboardViews(t *testing.T) {
	t.Parallel()
	m := busyWorkstation(t)
	for _, window := range []rig.Window{{Columns: 80, Rows: 24}, {Columns: 200, Rows: 50}} {
		term := m.Terminal(window)
		// A narrow screen repeats the chosen job's line, and a tall one has room for its log.
		term.Await(map[int]string{80: "3: epoch 31/90", 200: "epoch 30/90"}[window.Columns])
		for _, view := range []struct {
			name, keys string
			shows      []string
		}{
			{"jobs", "", []string{"epoch 31/90", "llama-lora", "2/8 done", "8.8/12G", "idle", "88°C"}},
			{"sweep", "/grid\r\r", []string{"▾ grid", "└ ", "filter: grid"}},
			{"job", "/" + rig.CtrlU + "eval\r\r", []string{"Job 2", "Exit status  1", "Last output", "KeyError: top5"}},
			{"log", "q/" + rig.CtrlU + "resnet\rl", []string{"Log of job 3", "epoch 31/90", "following"}},
			{"cancel", "q/" + rig.CtrlU + "\rx", []string{"Cancel job 3 (resnet)?"}},
			{"form", "napython train.py --lr 3e-4\t45G", []string{"Queue a command", "would wait", "of room"}},
			{"thresholds", rig.CtrlC + "t", []string{"max_util", "512M"}},
			{"help", rig.CtrlC + "?", []string{"Keys here", "duplicate"}},
			{"processes", "2", []string{"COMMAND", "gpurig job"}},
			{"tree", "T", []string{"└ gpurig job"}},
			{"process", "T\r", []string{"Share of the GPU", "12G for job 3"}},
			{"signal", "x", []string{"Send a signal", "TERM"}},
			{"gpu", "n3", []string{"GPU 0", "SM occupancy", "Temperature", "fan 30%"}},
			{"users", "4", []string{"Waiting", "18G on GPU 1"}},
			{"why", "5", []string{"idle-holder", "throttled"}},
			{"history", "6+", []string{"WHO WAS THERE", "(job 3)"}},
			{"report", "7", []string{"Failed", "KeyError: top5"}},
		} {
			term.Type(view.keys)
			term.Await(view.shows...)
			picture(term, fmt.Sprintf("%s-%d", view.name, window.Columns))
		}
		term.Type("q")
		if status := term.Wait(); status != 0 {
			t.Errorf("exit status %d", status)
		}
	}
}

func TestDashboardShowsFaultsAndSlices(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576, 24576, 81920)
	m.Exec("gpurig", "mig", "3", "10240", "40960")
	term := m.Terminal(rig.Window{})
	term.Await("3:0", "3:1", "0/40G")
	m.Exec("gpurig", "set", "1", "hang", "1")
	m.Exec("gpurig", "set", "2", "lost", "1")
	m.Exec("gpurig", "set", "0", "temp_c", "77")
	term.Await("✗ hung", "✗ lost", "77°C")
	picture(term, "faults-80")
	term.Type("q")
	if status := term.Wait(); status != 0 {
		t.Errorf("exit status %d while a GPU hangs", status)
	}
}

func TestDashboardFollowsTheWindow(t *testing.T) {
	t.Parallel()
	sizes := make([]int, 16)
	for i := range sizes {
		sizes[i] = 40960
	}
	m := rig.New(t, sizes...)
	m.Start("sh", "-c", "CUDA_VISIBLE_DEVICES=1,4,5,12 gpurig job --mem 19000 --util 70 --work 600")
	term := m.Terminal(rig.Window{})
	allGPUs := func(screen string) bool {
		return strings.Count(screen, "/40G") == 16 && strings.Contains(screen, "70%")
	}
	term.Until("16 GPUs are shown", allGPUs)
	picture(term, "sixteen-80")
	term.Resize(1, 1)
	term.Resize(30, 8)
	term.Await("? help")
	picture(term, "sixteen-30")
	term.Resize(200, 50)
	term.Await("PROMISED")
	term.Until("16 GPUs are shown", allGPUs)
	picture(term, "sixteen-200")
}

func TestDashboardShowsOtherHosts(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	other := rig.New(t, 81920, 81920)
	server := m.SSH("lab", other)
	other.Start("sh", "-c", "CUDA_VISIBLE_DEVICES=1 gpurig job --mem 30720 --work 600")
	term := m.Terminal(rig.Window{}, "--host", "lab")
	term.Await("0/24G", "30/80G", "lab/0")
	picture(term, "hosts-80")
	server.SetDown(true)
	term.Await("✗", "0/24G")
}
