package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/script"
)

func addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [job flags] -- COMMAND...",
		Short: "Queue a command, and print its id",
		Long: `Queue a command, and print its id. It starts when there is room, in this folder and with this
environment, and goes on after you log out. Without --mem it gets a GPU to itself.`,
		Example: `  cotenant add -- python train.py --lr 1e-3
  cotenant add --mem 8G --util 30 -- python eval.py     # may share a GPU
  cotenant add --gpus 2 --time-limit 8h -- torchrun --nproc-per-node 2 ddp.py
  cotenant add --gpus 0 --after 41 --shell -- 'python plot.py > plot.svg'
  cotenant add --mem auto --file tonight.sh              # a job for each command of a script
  cotenant add --host lab-02 -- python train.py          # prints lab-02:7`,
	}
	jobFlags(cmd)
	var file commandFile
	flags := cmd.Flags()
	flags.StringVar(&file.path, "file", "", "queue each command of `FILE`, a shell script or a list of lines (- is standard input)")
	flags.BoolVar(&file.anyOrder, "any-order", false, "let a script's jobs start without waiting for each other")
	flags.BoolVar(&file.anyGPU, "any-gpu", false, "ignore which GPUs a file's CUDA_VISIBLE_DEVICES names")
	dryRun := flags.Bool("dry-run", false, "print the jobs, and queue nothing")
	placingFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := specFromFlags(cmd, args)
		if err != nil {
			return err
		}
		here, err := job.Here()
		if err != nil {
			return err
		}
		spec.Output = job.Path(strings.ReplaceAll(string(spec.Output), "{id}", job.IDMark))
		add := addition{Submission: job.Submission{Context: here}, forHost: typedHost(cmd) != ""}
		switch {
		case flags.Changed("file"):
			err = file.read(&add, spec)
		case file.anyOrder || file.anyGPU:
			err = usageErrorf("--any-order and --any-gpu are about a file of commands: give one with --file")
		default:
			err = add.command(spec)
		}
		if err != nil {
			return err
		}
		if len(add.Specs) > 1 && spec.Output != "" && !strings.Contains(string(spec.Output), job.IDMark) {
			return usageErrorf("the jobs would overwrite each other's %s: put {id} in --output", spec.Output)
		}
		if *dryRun {
			add.printRemarks()
			return add.printJobs(*asJSON)
		}
		receipt, err := submit(cmd, add.Submission)
		if err != nil {
			return err
		}
		add.printRemarks()
		if *asJSON {
			return printJSON(receipt)
		}
		return receipt.printIDs()
	}
	return cmd
}

// An addition is a submission in the making, with what the user should be told of it.
type addition struct {
	job.Submission
	// forHost is set if a host will be asked whether it has the programs, which this machine need not have.
	forHost bool
	remarks []string
	said    map[string]bool
}

func (a *addition) remark(remarks ...string) {
	if a.said == nil {
		a.said = map[string]bool{"": true}
	}
	for _, remark := range remarks {
		if !a.said[remark] {
			a.said[remark] = true
			a.remarks = append(a.remarks, remark)
		}
	}
}

func (a *addition) printRemarks() {
	for _, said := range a.remarks {
		remark("%s", said)
	}
}

func (a *addition) prepare(spec job.Spec) error {
	spec, remarks, err := job.Prepare(spec, a.Context)
	a.Specs = append(a.Specs, spec)
	a.remark(remarks...)
	return err
}

func (a *addition) command(spec job.Spec) error {
	if err := a.prepare(spec); err != nil {
		return wrongUsage(err)
	}
	if program, missing := missingProgram(spec); missing && !a.forHost {
		a.remark(missingProgramRemark(program))
	}
	// The script is the program, or the argument of a shell.
	argv := strings.Fields(strings.Join(spec.Command, " "))
	if argv[0] != "sbatch" {
		for _, path := range argv[:min(len(argv), 2)] {
			a.remark(script.SbatchRemark(startOfFile(path)))
		}
	}
	return nil
}

// startOfFile is empty unless the path names a plain file that can be read.
func startOfFile(path string) string {
	const size = 16 << 10
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, size))
	return string(start)
}

// printJobs prints a line for each job. Its comment has the job's number within the submission, and what sets it apart.
func (a *addition) printJobs(asJSON bool) error {
	if asJSON {
		return printJSON(struct {
			Specs []job.Spec  `json:"specs"`
			Waits []job.Waits `json:"waits,omitzero"`
		}{a.Specs, a.Waits})
	}
	out := bufio.NewWriter(os.Stdout)
	terminal := isTerminal(os.Stdout)
	for i, spec := range a.Specs {
		line := fmt.Sprintf("%s  # %d", spec.Line(), i+1)
		if spec.GPUs != 1 {
			line += fmt.Sprint(" --gpus ", spec.GPUs)
		}
		if len(spec.On) > 0 {
			line += " --on " + strings.Join(spec.On, ",")
		}
		if a.Waits != nil {
			line += spellPlaces("--after", a.Waits[i].After) + spellPlaces("--after-any", a.Waits[i].AfterAny)
		}
		if terminal {
			line = text.Clean(line)
		}
		fmt.Fprintln(out, line)
	}
	return out.Flush()
}

func spellPlaces(flag string, places []int) string {
	if len(places) == 0 {
		return ""
	}
	numbers := make([]int, len(places))
	for i, place := range places {
		numbers[i] = place + 1
	}
	return " " + flag + " " + spellIDs(numbers)
}

// missingProgram is no reason to refuse a job, since an earlier one may yet build it.
func missingProgram(spec job.Spec) (program string, missing bool) {
	assignments, argv := spec.Argv(job.Context{})
	_, ownPath := assignments.Lookup("PATH")
	if spec.Shell || ownPath || len(argv) == 0 || len(spec.Awaited()) > 0 || spec.Cluster != "" {
		return "", false
	}
	found, _ := exec.LookPath(argv[0])
	return argv[0], found == ""
}

func missingProgramRemark(program string) string {
	if strings.Contains(program, " ") {
		return fmt.Sprintf("there is no program %q, so the job will fail: drop the quotes, or add --shell", program)
	}
	return fmt.Sprintf("there is no program %q now, and the job will fail unless there is one when it starts", program)
}
