package container

import (
	"slices"
	"strings"
	"testing"
)

var twoGPUs = []GPU{{"1", "GPU-b"}, {"3", "GPU-d"}}

func variables(entries string) func(string) string {
	return func(name string) string {
		for entry := range strings.FieldsSeq(entries) {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				return value
			}
		}
		return ""
	}
}

func rewrite(t *testing.T, line string, place Place) Rewritten {
	t.Helper()
	call, ok := Parse(strings.Fields(line))
	if !ok || !call.Starts() || !call.Complete() {
		t.Fatalf("%s starts no container", line)
	}
	return call.Rewrite(place)
}

func TestAContainerGetsTheJobsGPUs(t *testing.T) {
	short := strings.NewReplacer(
		`--gpus "device=GPU-b,GPU-d" -e NV=GPU-b,GPU-d -e CUDA=0,1`, "BOTH",
		"--device nvidia.com/gpu=1 --device nvidia.com/gpu=3 -e NV=void -e CUDA=0,1", "CDI",
	)
	names := strings.NewReplacer(runtimeVariable, "NV", cudaVariable, "CUDA")
	for _, c := range []struct {
		line, want string
		remarked   bool
	}{
		{"docker run img train", "docker run BOTH img train", false},
		{"docker run --gpus all img", "docker run BOTH img", false},
		{"docker run --gpus=all --shm-size 8g -v a:/b -w/b img", "docker run BOTH --shm-size 8g -v a:/b -w/b img", false},
		{"docker run img train --gpus 4 -d", "docker run BOTH img train --gpus 4 -d", false},
		{"docker run --ulimit memlock=-1 --pids-limit -1 --gpus all img", "docker run BOTH --ulimit memlock=-1 --pids-limit -1 img", false},
		{"/usr/bin/docker --log-level warn container run img", "/usr/bin/docker --log-level warn container run BOTH img", false},
		{"sudo -u root docker run img", "sudo -u root docker run BOTH img", false},
		{"docker run -it --rm img", "docker run BOTH -i --rm img", false},
		{"docker run -itd --rm --restart always img", "docker run BOTH -i -t -d img", false},
		{"docker run -itp 80:80 --gpus all img", "docker run BOTH -i -p 80:80 img", false},
		{"docker run --some-new-switch --gpus all img", "docker run BOTH --some-new-switch img", false},
		{`docker run --gpus "device=GPU-b,GPU-d" img`, "docker run BOTH img", false},
		{"docker run --gpus device=1,3 img", "docker run BOTH img", false},
		{"docker run --gpus device=3 img", "docker run --gpus device=GPU-d -e NV=GPU-d -e CUDA=0 img", false},
		{"docker run --gpus 1 img", "docker run --gpus device=GPU-b -e NV=GPU-b -e CUDA=0 img", false},
		{`docker run --gpus all,"capabilities=compute,video" img`,
			`docker run --gpus "device=GPU-b,GPU-d","capabilities=compute,video" -e NV=GPU-b,GPU-d -e CUDA=0,1 img`, false},
		{"docker run -e CUDA_VISIBLE_DEVICES img", "docker run BOTH img", false},
		{"docker run --gpus device=0 img", "docker run BOTH img", true},
		{"docker run --gpus 8 img", "docker run BOTH img", true},
		{"docker run --env=CUDA_VISIBLE_DEVICES=5 img", "docker run BOTH img", true},
		{"docker run -e NVIDIA_VISIBLE_DEVICES=2 img", "docker run BOTH img", true},
		{"docker run --runtime=nvidia -e NVIDIA_VISIBLE_DEVICES=all img", "docker run -e NV=GPU-b,GPU-d -e CUDA=0,1 --runtime=nvidia img", false},
		{"nvidia-docker run img", "nvidia-docker run -e NV=GPU-b,GPU-d -e CUDA=0,1 img", false},
		{"docker run --privileged img", `docker run --gpus "device=GPU-b,GPU-d" -e NV=GPU-b,GPU-d -e CUDA=GPU-b,GPU-d --privileged img`, true},
		{"docker run --device nvidia.com/gpu=all --device /dev/fuse img", "docker run CDI --device /dev/fuse img", false},
		{"podman run --security-opt=label=disable img", "podman run CDI --security-opt=label=disable img", false},
		{"podman run --gpus all img", "podman run CDI img", false},
		{"podman run --device=nvidia.com/gpu=0 img", "podman run CDI img", true},
		{"apptainer exec -eB /data x.sif train --nv", "apptainer exec --nv -e -B /data x.sif train --nv", false},
		{"singularity -q run --nv --cleanenv x.sif", "singularity -q run --nv --cleanenv x.sif", false},
		{"apptainer exec --nv --env A=1,CUDA_VISIBLE_DEVICES=0 x.sif a", "apptainer exec --nv --env CUDA=1,3 --env A=1 x.sif a", true},
	} {
		got := rewrite(t, c.line, Place{GPUs: twoGPUs, Getenv: variables("CUDA_VISIBLE_DEVICES=1,3")})
		line := short.Replace(names.Replace(strings.Join(got.Argv, " ")))
		if line != c.want || (len(got.Remarks) > 1) != c.remarked {
			t.Errorf("%s\n got %s\nwant %s\nwith %q", c.line, line, c.want, got.Remarks)
		}
	}
}

func TestNVIDIAsWrapperIsToldTheJobsGPUs(t *testing.T) {
	for chosen, want := range map[string]string{"": "GPU-b,GPU-d", "3": "GPU-d", "0": "GPU-b,GPU-d"} {
		got := rewrite(t, "nvidia-docker run img", Place{GPUs: twoGPUs, Getenv: variables("NV_GPU=" + chosen)})
		if !slices.Equal(got.Env, []string{"NV_GPU=" + want}) || (len(got.Remarks) > 1) != (chosen == "0") {
			t.Errorf("NV_GPU=%s: got %+v", chosen, got)
		}
	}
}

func TestAJobWithoutGPUsGivesItsContainerNone(t *testing.T) {
	got := rewrite(t, "docker run --gpus all img", Place{Getenv: variables("")})
	want := "docker run -e NVIDIA_VISIBLE_DEVICES=void -e CUDA_VISIBLE_DEVICES= img"
	if strings.Join(got.Argv, " ") != want || len(got.Remarks) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestTheTokenTravelsOffTheCommandLine(t *testing.T) {
	place := Place{GPUs: twoGPUs, Getenv: variables("COTENANT_TOKEN=secret CUDA_VISIBLE_DEVICES=3")}
	docker := rewrite(t, "docker run img", place)
	if !slices.Contains(docker.Argv, "COTENANT_TOKEN") || strings.Contains(strings.Join(docker.Argv, " "), "secret") {
		t.Errorf("got %q", docker.Argv)
	}
	// A script has narrowed the job's GPUs to one.
	singularity := rewrite(t, "singularity exec --cleanenv x.sif train", place)
	for _, want := range []string{"APPTAINERENV_COTENANT_TOKEN=secret", "SINGULARITYENV_COTENANT_TOKEN=secret", "SINGULARITYENV_CUDA_VISIBLE_DEVICES=3"} {
		if !slices.Contains(singularity.Env, want) {
			t.Errorf("%q lacks %s", singularity.Env, want)
		}
	}
}

func TestRemarksBeforeAJobIsQueued(t *testing.T) {
	for line, want := range map[string]string{
		"docker run --gpus all img":                          "",
		`docker run --gpus "device=$COTENANT_GPU_UUIDS" img`: "",
		"docker build .":                                     "",
		"timeout 1h docker run --gpus device=0 img":          "names GPUs of its own",
		"docker -H ssh://lab run img":                        "run as typed",
		"docker-compose up":                                  "not the job's",
		"docker exec box train":                              "did not start",
		"docker exec -d box train":                           "leave out -d",
		"docker compose -f run ps":                           "",
	} {
		call, _ := Find(strings.Fields(line))
		got := strings.Join(Remarks([]Call{call}, variables(""), false), "\n")
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestComposeUpGetsAServicesStatus(t *testing.T) {
	const help = "Usage:  docker compose up [OPTIONS] [SERVICE...]\n      --abort-on-container-failure"
	for line, want := range map[string]string{
		"docker compose up":                         "docker compose up FLAG",
		"sudo docker -D compose -f up up --build a": "sudo docker -D compose -f up up FLAG --build a",
		"docker-compose -p x up":                    "docker-compose -p x up FLAG",
		"docker compose up FLAG=false":              "doubt",
		"docker compose up -d":                      "doubt",
		"docker compose up --wait":                  "doubt",
		"docker compose up FLAG":                    "",
		"docker compose up --exit-code-from=a":      "",
		"docker compose up --no-start":              "",
		"docker compose run up":                     "",
	} {
		call, _ := Parse(strings.Fields(strings.ReplaceAll(line, "FLAG", AbortOnFailure)))
		got := ""
		if call.Doubt() != "" {
			got = "doubt"
		}
		if argv, ok := call.Aborting(help); call.HidesFailure() && ok {
			got = strings.ReplaceAll(strings.Join(argv, " "), AbortOnFailure, "FLAG")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
		if _, ok := call.Aborting("usage: podman-compose up " + AbortOnFailure); ok {
			t.Errorf("%s: another program's help was believed", line)
		}
	}
}

// Whatever the flags, the image and its arguments arrive as they were typed.
func FuzzRewrite(f *testing.F) {
	f.Add(`docker run -itd --gpus "device=0,1" -e=A --rm=false img train --gpus 2`)
	f.Add("sudo -E apptainer instance start --env CUDA_VISIBLE_DEVICES=0,1 x.sif name")
	f.Add("podman --remote run --device nvidia.com/gpu=all --gpus 0 -- img")
	f.Fuzz(func(t *testing.T, line string) {
		call, ok := Parse(strings.Split(line, " "))
		call.Ends()
		call.Unfollowed("")
		if !ok || !call.Starts() || !call.Complete() {
			return
		}
		argv := call.Rewrite(Place{GPUs: twoGPUs, Getenv: variables("")}).Argv
		if !slices.Equal(argv[len(argv)-len(call.Rest):], call.Rest) {
			t.Errorf("got %q", argv)
		}
	})
}
