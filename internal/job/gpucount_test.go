package job

import (
	"strings"
	"testing"
)

func TestACommandThatCountsOnMoreGPUsDrawsARemark(t *testing.T) {
	for _, c := range []struct {
		line string
		gpus int
		want string
	}{
		{"python train.py --device cuda:2", 1, "names cuda:2, but the job sees only one GPU"},
		{"python train.py device=cuda:0 teacher=cuda:2", 2, "names cuda:2, but the job sees only 2 GPUs"},
		{"torchrun --nproc-per-node 4 train.py", 1, "--gpus 4"},
		{"cd x && python -m torch.distributed.run --nproc_per_node=4 train.py", 2, "--gpus 4"},
		{"deepspeed --num_gpus 2 train.py", 1, "--gpus 2"},
		{"accelerate launch --num_processes=8 train.py", 1, "--gpus 8"},
		{"python train.py --device cuda:0", 1, ""},
		{"python train.py --device cuda:1", 2, ""},
		{"torchrun --nproc-per-node 2 train.py", 2, ""},
		{"torchrun --nproc-per-node gpu train.py", 1, ""},
		{"torchrun --nproc-per-node 4 on_cpu.py", 0, ""},
		{"python tokenize.py --num_processes 16", 1, ""},
		{"apptainer run docker://nvidia/cuda:12.4.0-base", 1, ""},
		{"apptainer run docker://nvidia/cuda:12 true", 1, ""},
	} {
		for _, spec := range []Spec{{Command: strings.Fields(c.line)}, {Command: Words{c.line}, Shell: true}} {
			spec.GPUs = c.gpus
			_, remarks, err := Prepare(spec, Context{})
			said := strings.Join(remarks, "\n")
			if err != nil || !strings.Contains(said, c.want) || c.want == "" && said != "" {
				t.Errorf("%q on %d GPUs: got %q and %v, want %q", spec.Command, c.gpus, said, err, c.want)
			}
		}
	}
}
