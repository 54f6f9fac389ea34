package cli

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"cotenant/internal/job"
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
  cotenant add --mem auto --file tonight.txt             # one shell command per line`,
	}
	jobFlags(cmd)
	file := cmd.Flags().String("file", "", "queue a shell command for each line of `FILE` (- is standard input)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := specFromFlags(cmd, args)
		if err != nil {
			return err
		}
		submission := job.Submission{}
		if submission.Context, err = job.Here(); err != nil {
			return err
		}
		spec.Output = job.Path(strings.ReplaceAll(string(spec.Output), "{id}", job.IDMark))
		var remarks []string
		switch {
		case !cmd.Flags().Changed("file"):
			spec, remarks, err = job.Prepare(spec, submission.Context)
			submission.Specs, err = []job.Spec{spec}, wrongUsage(err)
		case len(args) > 0:
			err = usageErrorf("give either --file or a command, not both")
		default:
			submission.Specs, remarks, err = readCommandFile(*file, spec, submission.Context)
		}
		if err != nil {
			return err
		}
		if len(submission.Specs) > 1 && spec.Output != "" && !strings.Contains(string(spec.Output), job.IDMark) {
			return usageErrorf("the jobs would overwrite each other's %s: put {id} in --output", spec.Output)
		}
		if program, missing := missingProgram(spec); missing {
			remarks = append(remarks, missingProgramRemark(program))
		}
		receipt, err := submit(cmd.Context(), submission)
		if err != nil {
			return err
		}
		for _, said := range remarks {
			remark("%s", said)
		}
		if *asJSON {
			return printJSON(receipt)
		}
		return printIDs(receipt.IDs)
	}
	return cmd
}

func printIDs(ids []int) error {
	out := bufio.NewWriter(os.Stdout)
	for _, id := range ids {
		fmt.Fprintln(out, id)
	}
	return out.Flush()
}

// missingProgram is no reason to refuse a job, since an earlier one may yet build it.
func missingProgram(spec job.Spec) (program string, missing bool) {
	assignments, argv := spec.Argv(job.Context{})
	if _, ownPath := assignments.Lookup("PATH"); spec.Shell || ownPath || len(argv) == 0 || len(spec.After) > 0 || spec.Cluster != "" {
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
