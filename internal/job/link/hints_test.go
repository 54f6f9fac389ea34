package link

import (
	"cmp"
	"testing"
)

func TestHintsActOnTheirHost(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ host, sentence, want string }{
		{"", "behind job 2: `cotenant cancel 2`", ""},
		{"lab", "Job 2 (train) waits for job 1, of sweep s3.", "Job lab:2 (train) waits for job lab:1, of sweep lab:s3."},
		{"lab", "peak 9G of jobs 4, 5 and 6, plus 1G", "peak 9G of jobs lab:4, lab:5 and lab:6, plus 1G"},
		{"lab", "as job 4, 3G", "as job lab:4, 3G"},
		{"10.0.0.2", "jobs 10 and 11, and job 10", "jobs 10.0.0.2:10 and 10.0.0.2:11, and job 10.0.0.2:10"},
		{"lab", "`cotenant set 3 --mem 8G` or `cotenant resume`", "`cotenant set --host lab 3 --mem 8G` or `cotenant resume --host lab`"},
		{"lab", "`sudo nvidia-smi -r -i 0`, then `cotenant reopen 0`", "`ssh -t lab sudo nvidia-smi -r -i 0`, then `ssh lab cotenant reopen 0`"},
		{"lab", "`sudo fuser -v /dev/nvidia*` lists them", "`ssh -t lab 'sudo fuser -v /dev/nvidia*'` lists them"},
		{"lab", "`ssh lab` must work", ""},

		{"lab", "behind job 1 (job 7)", "behind job lab:1 (job 7)"},
		{"lab", `"job 7" matches no job's name`, ""},
		{"lab", "exit status 1: job 7 of 9 diverged", ""},
		{"lab", "exit status 1: ValueError: `top` is 0 in job 3, try `sudo make`; retry 1 of 2", ""},
		{"lab", "killed by SIGABRT: `x` of job 3, see `cotenant ls`", ""},
		{
			"lab", "as job 4 did (exit status 1: `top` of job 3): mend it, then `cotenant release` them",
			"as job lab:4 did (exit status 1: `top` of job 3): mend it, then `cotenant release --host lab` them",
		},
		{"lab", "behind job 1 (try (2) of job 7), and job 2", "behind job lab:1 (try (2) of job 7), and job lab:2"},
		{"lab", "`top` shows it, and not `top-k` or `cotenant.toml`", "`ssh -t lab top` shows it, and not `top-k` or `cotenant.toml`"},
		{"lab", "Slurm job 81 on hpc; Slurm stopped its job 82", ""},
		{"lab", "a job 5m ago, and myjob 3", ""},
	} {
		want := cmp.Or(c.want, c.sentence)
		once := Hint(c.host, c.sentence)
		if twice := Hint(c.host, once); once != want || twice != want {
			t.Errorf("%q gave %q, and then %q", c.sentence, once, twice)
		}
	}
}
