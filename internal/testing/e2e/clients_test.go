package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cotenant/internal/testing/rig"
)

// systemPython prefers the distribution's, which comes with what pip needs offline, and starts faster than a shim.
func systemPython() string {
	if _, err := os.Stat("/usr/bin/python3"); err == nil {
		return "/usr/bin/python3"
	}
	return "python3"
}

func withPythonClient(m *rig.Machine) *rig.Machine {
	m.Env = append(m.Env, "PYTHONPATH="+filepath.Join(rig.Root(), "clients", "python"), "PYTHONDONTWRITEBYTECODE=1")
	return m
}

func TestPythonClientInstallsAndReserves(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 12288, 24576)
	if err := os.CopyFS(filepath.Join(m.Dir, "source"), os.DirFS(filepath.Join(rig.Root(), "clients", "python"))); err != nil {
		t.Fatal(err)
	}
	python := systemPython()
	// Before version 70, setuptools needed the wheel package.
	if m.Try(python, "-c", `import setuptools; setuptools.Distribution().get_command_class("bdist_wheel"); import pip`).Status != 0 {
		t.Skip(python + " lacks pip, setuptools or wheel")
	}
	m.Exec(python, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--no-compile", "--target", "site", "./source")
	if _, err := os.Stat(filepath.Join(m.Dir, "site", "cotenant", "py.typed")); err != nil {
		t.Error(err)
	}
	m.Env = append(m.Env, "PYTHONPATH=site")
	got := m.Exec(python, m.Write("client.py", `
import os, subprocess, time, cotenant

def claims() -> int:
    return len(os.listdir(os.environ["COTENANT_LEDGER"]))

with cotenant.reserve("16G") as gpu:
    subprocess.run(["gpurig", "job", "--mem", "16000", "--work", "0"], check=True)
    print(gpu.uuid[:4], os.environ["CUDA_VISIBLE_DEVICES"], claims())
    try:
        with cotenant.reserve(10 << 30, util=0, timeout=0.1):
            print("moved to the other GPU")
    except cotenant.ReserveTimeout as error:
        print("timed out", "GPU 1" in str(error))
    if os.fork() == 0:  # a data loader, which keeps the pipes
        os.close(1), os.close(2), time.sleep(600)
print(claims())
try:
    with cotenant.reserve("8"):
        pass
except cotenant.ReserveError as error:
    print(error)
`))
	if want := "running on GPU 1\nGPU- 1 1\ntimed out True\n0\n--mem: \"8\" has no unit: write 8G or 8M"; got != want {
		t.Errorf("it printed:\n%s", got)
	}
}

func TestClientsGiveIndicesOnlyWhereTheyAreSafe(t *testing.T) {
	t.Parallel()
	m := withPythonClient(rig.New(t, 4096, 24576))
	compileCExample(m)
	const show = "echo $CUDA_VISIBLE_DEVICES; gpurig job --work 0"
	script := m.Write("client.py", "import os, sys, cotenant\nwith cotenant.reserve('8G'):\n    os.system(sys.argv[1])\n")
	check := func(prefix string) {
		for _, got := range []string{m.Exec("./reserve", show), m.Exec(systemPython(), script, show)} {
			if !strings.HasPrefix(got, prefix) || !strings.HasSuffix(got, "running on GPU 1") {
				t.Errorf("it printed %q, want %q first", got, prefix)
			}
		}
	}
	check("1\n")
	m.Exec("gpurig", "set", "0", "lost", "1")
	check("GPU-")
}

func TestClientsSayThatTheBinaryIsTooOld(t *testing.T) {
	t.Parallel()
	m := withPythonClient(rig.New(t, 24576))
	compileCExample(m)
	oldPath := "PATH=" + filepath.Dir(rig.Released(t).Binary)
	for _, command := range [][]string{
		{oldPath, "./reserve", "true"},
		{oldPath, systemPython(), "-c", "import cotenant\nwith cotenant.reserve('8G'): pass"},
	} {
		got := m.Try("env", command...)
		if got.Status == 0 || !strings.Contains(got.Stderr, "is older than this") {
			t.Errorf("%s: %+v", command[1], got)
		}
	}
}

func TestPythonExampleIsAWorker(t *testing.T) {
	t.Parallel()
	m := withPythonClient(rig.New(t, 24576))
	m.Write("a.txt", "word word")
	m.Write("tasks", "a.txt\nmissing.txt\na.txt\n")
	example := filepath.Join(rig.Root(), "examples", "embed.py")
	result := m.Try("cotenant", "map", "--tasks", "tasks", "--results", "out", "--", systemPython(), example)
	out, log := workFile(m, "out"), workFile(m, "out.logs/worker-1.log")
	if result.Status != 1 || strings.Count(out, `"result":"[0.0, 1.0, 0.0,`) != 2 || !strings.Contains(out, `"error":"FileNotFoundError: `) {
		t.Errorf("%+v\n%s", result, out)
	}
	if strings.Count(log, "loading on GPU 0") != 1 || !strings.Contains(log, "Traceback") {
		t.Errorf("one worker should have lived through the exception:\n%s", log)
	}
	if byHand := m.Exec("sh", "-c", `echo a.txt | "$@"`, "sh", systemPython(), example); !strings.Contains(byHand, "[0.0, 1.0, 0.0,") {
		t.Errorf("outside map it printed %q", byHand)
	}
}

func TestPythonWorkerDiesOfACUDAError(t *testing.T) {
	t.Parallel()
	m := withPythonClient(rig.New(t, 24576))
	m.Write("tasks", "a\nb\n")
	m.Run("map", "--tasks", "tasks", "--results", "out", "--", systemPython(), m.Write("worker.py", `
import os, subprocess, cotenant

def work(task: str) -> str:
    if task == "b" and not os.path.exists("once"):
        os.mkdir("once")
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    subprocess.run("cat")  # it must find no tasks to read
    return task + "\n" + task

cotenant.serve(work)
`))
	if out := workFile(m, "out"); !strings.Contains(out, `"result":"\"b\\nb\""`) || strings.Count(workFile(m, "out.logs/worker-1.log"), "started on") != 2 {
		t.Errorf("the results are:\n%s", out)
	}
}

func TestPythonWorkerNamesAClosedDescriptor(t *testing.T) {
	t.Parallel()
	m := withPythonClient(rig.New(t, 24576))
	m.Write("tasks", "a\n")
	result := m.Try("cotenant", "map", "--tasks", "tasks", "--results", "out", "--shell", "--", systemPython()+" -c 'import cotenant; cotenant.serve(str)' 3>&-; exit 1")
	if result.Status != 1 || !strings.Contains(result.Stderr, "descriptor 3 was closed") {
		t.Errorf("%+v", result)
	}
}

func compileCExample(m *rig.Machine) {
	client := filepath.Join(rig.Root(), "clients", "c")
	m.Exec("cc", "-Wall", "-Wextra", "-Werror", "-I", client, "-o", "reserve", filepath.Join(rig.Root(), "examples", "reserve.c"), filepath.Join(client, "cotenant.c"))
}

func TestCClient(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 12288)
	compileCExample(m)
	got := m.Exec("./reserve", `gpurig job --mem 8000 --work 0; ./reserve true 0.1; echo $?`)
	if claims := ledgerClaims(t, m); got != "running on GPU 0\n124" || len(claims) != 0 {
		t.Errorf("it printed %q, and left %+v", got, claims)
	}
	m.Try("./reserve", "kill -9 $PPID")
	rig.Eventually(t, "a killed client's claim has gone", func() bool { return len(ledgerClaims(t, m)) == 0 })
	if result := m.Try("env", "PATH=/nowhere", "./reserve", "true"); result.Status != 1 || !strings.Contains(result.Stderr, "PATH") {
		t.Errorf("without the binary: %+v", result)
	}
}
