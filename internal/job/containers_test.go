package job

import (
	"strings"
	"testing"
)

func TestRemarksOnContainers(t *testing.T) {
	for line, want := range map[string]int{
		"docker run -d --gpus all image": 0, "/usr/bin/docker run image": 0, "docker ps -d": 0,
		"timeout 1h /usr/bin/docker run image": 1, "sudo docker container run --gpus device=0 image": 1,
	} {
		if _, remarks, err := Prepare(typed(t, line), Context{}); err != nil || len(remarks) != want {
			t.Errorf("%s: got %q, %v", line, remarks, err)
		}
	}
}

func TestWorkThatNothingWaitsForIsRefused(t *testing.T) {
	for line, refused := range map[string]bool{
		"docker compose up -d":                            true,
		"docker compose -f a.yml up train --detach":       true,
		"docker-compose build && docker-compose up -d":    true,
		"docker compose run --rm -d train":                true,
		"sudo docker start box":                           true,
		"docker start box; docker exec -itd box train":    true,
		"docker -H ssh://lab run -d image":                true,
		"cd x && /usr/bin/docker run -d image; echo done": true,
		"module load Podman/5; podman run -d image":       true,
		"export PATH=/usr/bin:$PATH; docker run -d image": true,
		"D=/usr/bin/docker; $D run -d -v $(pwd):/w image": true,

		"docker run -d image":                                      false,
		"/usr/bin/docker run -d image":                             false,
		"echo docker compose up -d":                                false,
		"docker compose run train python x.py -d":                  false,
		"docker exec box python x.py -d":                           false,
		"docker start -ai box":                                     false,
		"docker start box; docker exec box train":                  false,
		"docker start db; docker run -d image":                     false,
		"docker stop ollama; python train.py; docker start ollama": false,
		"docker wait $(/usr/bin/docker run -d image)":              false,
		"module load cuda; docker run -d image":                    false,
		"export PATH=$PATH:/usr/bin; docker run -d image":          false,
		"bash -lc 'docker run -d image'":                           false,
	} {
		spec := typed(t, line)
		if _, _, err := Prepare(spec, Context{}); (err != nil) != refused {
			t.Errorf("%s: got %v", line, err)
		}
		// A job without GPUs may be meant to start a service.
		spec.GPUs = 0
		if _, _, err := Prepare(spec, Context{}); err != nil {
			t.Errorf("%s with --gpus 0: got %v", line, err)
		}
	}
}

func TestScriptsAreReviewedForCallsThatNoShimSees(t *testing.T) {
	files := map[string]string{
		"exp/run.sh": "#!/usr/bin/env bash\nset -e\ncd \"$(dirname \"$0\")\"\n./inner",
		"exp/inner":  "for lr in 1 2; do\n /usr/bin/docker run \\\n -d image --lr $lr\ndone",
		"mixed.sh":   "python prepare.py\n/usr/bin/docker run -d image",
		"quiet.sh":   "docker compose up -d >/dev/null 2>&1\npython report.py",
		"login.sh":   "#!/bin/bash -l\ndocker run -d image",
		"hpc.sh":     "module load singularity\nsingularity exec -e x.sif train",
		"loop.sh":    "docker run image; bash loop.sh",
		"tool":       "#!/usr/bin/python3\ndocker = start",
	}
	for line, want := range map[string]string{
		"bash exp/run.sh":         "note refusal",
		"cd exp && bash -x inner": "note refusal",
		"sh mixed.sh":             "note",
		"sh quiet.sh":             "note",
		"./login.sh":              "note",
		"bash hpc.sh":             "cleaner",
		"bash loop.sh":            "",
		"./tool":                  "",
		"bash inner":              "",
	} {
		review := typed(t, line).ReviewContainers(Context{}, func(path string) string { return files[path] })
		got := strings.Repeat("note ", len(review.Notes)) + strings.Repeat("cleaner ", len(review.Cleaners))
		if review.Refusal != nil {
			got += "refusal"
		}
		if strings.TrimSpace(got) != want {
			t.Errorf("%s: got %+v, want %q", line, review, want)
		}
	}
}

func TestMentionedEngines(t *testing.T) {
	files := map[string]string{
		"plain.sh": "python train.py; bash plain.sh", "train.py": "print('see hidden.sh')", "hidden.sh": "docker run img",
		"bin/outer": `. "$(dirname "$0")/inner.sh"`, "bin/inner.sh": "sudo podman run img", "Makefile": "all:\n\tapptainer run x.sif",
		"launch": "docker run img",
	}
	for line, want := range map[string]string{
		"bash plain.sh": "", "sudo ls": "", "sh -c docker": "docker", "./bin/outer": "podman sudo", "bash bin/outer": "podman sudo", "make all": "apptainer",
		"cd bin && bash inner.sh": "podman sudo", "sh -c ./launch": "docker", "bash -ex launch": "docker",
	} {
		got := MentionedEngines(strings.Fields(line), func(path string) string { return files[path] })
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
