package job

import (
	"strings"
	"testing"

	"cotenant/config"
)

func TestOnlyItsOwnCapIsRemarkedOnWhereNoneCanBe(t *testing.T) {
	t.Parallel()
	shared := config.Memory{Bytes: config.GiB}
	for why, spec := range map[string]Spec{
		"Slurm":      {GPUs: 1, Memory: shared, Cluster: "alpha", Command: Words{"true"}},
		"container":  {GPUs: 1, Memory: shared, Shell: true, Command: Words{"cd x && docker run image"}},
		"whole GPUs": {GPUs: 1, Command: Words{"true"}},
	} {
		if remarks := spec.CapRemarks(); len(remarks) > 0 {
			t.Errorf("without --cap: %q", remarks)
		}
		spec.Cap = config.Known(true)
		if remarks := spec.CapRemarks(); len(remarks) != 1 || !strings.Contains(remarks[0], why) {
			t.Errorf("%q does not name %s", remarks, why)
		}
	}
}
