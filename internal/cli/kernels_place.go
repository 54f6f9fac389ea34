package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/study/kernel"
	"cotenant/internal/study/kernel/picture"
	"cotenant/ui/smview"
)

func placeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "place",
		Short: "Simulate which SMs the blocks of concurrent kernels go to",
		Long: `Simulate where the hardware places the blocks of kernels that are launched together, draw the SMs,
and warn of a nearby block size at which other kernels would share them.

A kernel is BLOCKSxTHREADS, then any of regs=N (32 if left out), smem=BYTES, and on=1-4 for one that
is already running on those SMs. Kernels are lettered A, B, C in the order of their launch.

The model covers streams of one process, or MPS. It predicts placement, not run time.`,
		Example: `  cotenant kernels place --arch sm_75 --sms 68 --kernel 67x512 --kernel 8x33,regs=32,smem=0
  cotenant kernels place --arch sm_61 --sms 5 --kernel 4x256,on=1-4 --kernel 3x160 --round-robin
  cotenant kernels place --kernel 200x256,regs=64 --kernel 16x128 --interactive`,
		Args: cobra.NoArgs,
	}
	choice := gpuChoiceFlags(cmd)
	flags := cmd.Flags()
	sms := flags.Int("sms", 0, "simulate `N` SMs (default: as many as the local GPU has)")
	kernels := flags.StringArray("kernel", nil, "a `KERNEL`, as in 8x128,regs=64,smem=4096; repeat it for each")
	roundRobin := flags.Bool("round-robin", false, "also show what round-robin would do")
	wave := flags.Int("wave", 1, "draw this `WAVE` of blocks")
	interactive := flags.BoolP("interactive", "i", false, "change the kernels with the arrow keys")
	asJSON := jsonFlag(cmd)
	_ = cmd.MarkFlagRequired("kernel") // fails only for a flag that is not there
	cmd.MarkFlagsMutuallyExclusive("interactive", "json")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *interactive && (!isTerminal(os.Stdin) || !isTerminal(os.Stdout)) {
			return usageErrorf("--interactive needs a terminal: leave it out to print the picture")
		}
		launch, err := launchOf(*kernels, *choice, *sms, flags.Changed("sms"))
		if err != nil {
			return err
		}
		scene, err := picture.NewScene(launch, *roundRobin)
		if err != nil {
			return wrongUsage(err)
		}
		if waves := scene.Placements[0].Waves; *wave < 1 || *wave > waves {
			return usageErrorf("there is no wave %d: this launch has %s", *wave, text.Count(waves, "wave"))
		}
		scene.Wave = *wave
		if *asJSON {
			return printJSON(sceneOf(scene))
		}
		if *interactive {
			scene, err = smview.Run(scene, pictureStyle())
			if err != nil {
				return err
			}
			_, err = fmt.Println(placeCommandLine(scene))
			return err
		}
		style := pictureStyle()
		return printPicture(slices.Concat(
			scene.Draw(picture.NoKernel, picture.TallestSM, style), []string{""}, style.Paragraph("", launch.Arch.Coverage())))
	}
	return cmd
}

func launchOf(kernels []string, choice gpuChoice, sms int, smsGiven bool) (launch kernel.Launch, err error) {
	for _, spelled := range kernels {
		grid, err := kernel.ParseGrid(spelled)
		if err != nil {
			return launch, wrongUsage(err)
		}
		launch.Grids = append(launch.Grids, grid)
	}
	launch.Arch, launch.SMs, err = choice.resolve()
	switch {
	case err != nil:
		return launch, err
	case smsGiven:
		launch.SMs = sms
	case launch.SMs == 0:
		return launch, usageErrorf("cards of %s differ in their number of SMs: give it with --sms, as in --sms 68", launch.Arch)
	}
	return launch, nil
}

// placeCommandLine is the command that draws a scene again.
func placeCommandLine(scene picture.Scene) string {
	launch := scene.Placements[0].Launch
	args := []string{"cotenant", "kernels", "place", "--arch", launch.Arch.String(), "--sms", strconv.Itoa(launch.SMs)}
	for _, grid := range launch.Grids {
		args = append(args, "--kernel", grid.String())
	}
	if len(scene.Placements) > 1 {
		args = append(args, "--round-robin")
	}
	if scene.Wave > 1 {
		args = append(args, "--wave", strconv.Itoa(scene.Wave))
	}
	return text.Command(args)
}

type sceneJSON struct {
	Arch string `json:"architecture"`
	SMs  int    `json:"sm_count"`
	placementJSON
	Cliffs     []kernel.Cliff `json:"cliffs"`
	RoundRobin *placementJSON `json:"round_robin"`
	Measured   bool           `json:"measured"`
	Coverage   string         `json:"coverage"`
}

type placementJSON struct {
	Kernels []placedJSON     `json:"kernels"`
	Waves   int              `json:"wave_count"`
	Sharing []kernel.Sharing `json:"sharing"`
}

type placedJSON struct {
	kernel.Grid
	kernel.Placed
	Waiting int `json:"waiting_blocks"`
}

func sceneOf(scene picture.Scene) sceneJSON {
	hardware := scene.Placements[0]
	out := sceneJSON{
		Arch: hardware.Arch.String(), SMs: hardware.SMs, placementJSON: placementOf(hardware, scene.Wave),
		Cliffs: scene.Cliffs, Measured: hardware.Arch.Measured(), Coverage: hardware.Arch.Coverage(),
	}
	if len(scene.Placements) > 1 {
		out.RoundRobin = new(placementOf(scene.Placements[1], scene.Wave))
	}
	return out
}

func placementOf(p kernel.Placement, wave int) placementJSON {
	out := placementJSON{Waves: p.Waves, Sharing: p.Sharing(wave)}
	for k, placed := range p.Kernels {
		out.Kernels = append(out.Kernels, placedJSON{p.Grids[k], placed, placed.Waiting()})
	}
	return out
}
