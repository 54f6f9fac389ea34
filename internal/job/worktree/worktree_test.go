package worktree

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job"
)

// A project is a real repository with one commit, and a queue's snapshots.
type project struct {
	Snapshots
	t       *testing.T
	context job.Context
}

func newProject(t *testing.T, state string) project {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "lab", "my project")
	if err := os.MkdirAll(root, 0o755); err != nil {
		t.Fatal(err)
	}
	p := project{NewSnapshots(config.Paths{State: state}), t, job.Context{Dir: job.Path(root), Umask: 0o022, Env: job.Words{
		"PATH=" + os.Getenv("PATH"), "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.org", "PWD=" + root,
	}}}
	p.sh(`git init -q; mkdir src logs; echo v1 > src/model.py; echo r1 > results.csv; touch logs/.gitkeep; ln -s src/model.py alias
		printf '#!/bin/sh\ncat src/model.py' > train; chmod +x train; echo data > .gitignore; git add .; git commit -qm first`)
	return p
}

func (p project) sh(script string) string { return p.run(p.context, job.Words{"sh", "-ec", script}) }

func (p project) run(c job.Context, argv job.Words) string {
	p.t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = string(c.Dir)
	cmd.Env = c.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func (p project) code() job.Code {
	p.t.Helper()
	code, err := Code(p.t.Context(), p.context.Dir+"/src")
	if err != nil || !code.Known {
		p.t.Fatalf("got %v, %v", code, err)
	}
	return code.Value
}

func (p project) capture() string {
	p.t.Helper()
	id, _, err := p.Capture(p.t.Context(), p.context.Dir)
	p.check(err)
	return id
}

func (p project) inside(id string, jobID int, script string, args ...string) string {
	p.t.Helper()
	c, argv, err := p.Enter(id, jobID, p.context, append(job.Words{"sh", "-ec", script, "sh"}, args...))
	p.check(err)
	return p.run(c, argv)
}

func (p project) leave(jobID int) string {
	p.t.Helper()
	notes, err := p.Leave(jobID)
	p.check(err)
	return strings.Join(notes, "; ")
}

func (p project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p project) expect(got, want string) {
	p.t.Helper()
	if got != want {
		p.t.Errorf("got %q, want %q", got, want)
	}
}

func TestCodeFollowsTrackedFiles(t *testing.T) {
	p := newProject(t, t.TempDir())
	then := p.code()
	if then != (job.Code{Commit: p.sh("git rev-parse HEAD")}) {
		t.Errorf("a clean tree is %+v", then)
	}
	for _, step := range []struct {
		script  string
		changes bool
	}{
		{"touch new.txt src/model.py", false}, {"echo v2 > src/model.py", true}, {"echo v3 > src/model.py", true},
		{"git add -u", false}, {"git commit -qm second", false}, {"git mv train 'a b'", true}, {"rm results.csv", true},
		{"echo v4 > src/model.py; git commit -qam third", true},
	} {
		p.sh(step.script)
		now := p.code()
		if Changed(t.Context(), p.context.Dir, then, now) != step.changes {
			t.Errorf("%s: from %+v to %+v, changed is %t", step.script, then, now, !step.changes)
		}
		then = now
	}
}

func TestOutsideAWorkTreeGitIsNotNeeded(t *testing.T) {
	t.Setenv("PATH", "")
	dir := job.Path(t.TempDir())
	if code, err := Code(t.Context(), dir); code.Known || err != nil {
		t.Errorf("got %v, %v", code, err)
	}
	if _, _, err := NewSnapshots(config.Paths{State: t.TempDir()}).Capture(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "git init") {
		t.Errorf("got %v", err)
	}
}

func TestTheRepositoryIsOnlyRead(t *testing.T) {
	p := newProject(t, t.TempDir())
	const listing = `find .git -printf '%p %T@\n' | sort`
	before := p.sh("echo v2 > src/model.py; touch -d yesterday train; " + listing)
	Changed(t.Context(), p.context.Dir, p.code(), job.Code{Commit: "another"})
	p.capture()
	p.expect(p.sh(listing), before)
}

func TestAJobRunsOldCodeOnTodaysData(t *testing.T) {
	p := newProject(t, t.TempDir())
	root := string(p.context.Dir)
	p.sh(`echo v2 > src/model.py; mkdir -p .venv/lib/python3.12/site-packages; echo "$PWD/src" > .venv/lib/python3.12/site-packages/_p.pth; ln -s "$PWD" ../../short`)
	id := p.capture()
	p.sh("echo v3 > src/model.py; rm train; mkdir data; echo d > data/x; echo up > ../shared; echo u > src/untracked")
	p.expect(p.inside(id, 1, "./train; cat alias data/x ../shared src/untracked"), "v2 v2 d up u")
	p.context.Env = append(p.context.Env, "PYTHONPATH=/elsewhere:"+root)
	p.expect(p.inside(id, 2, `cat "$1" "${2#*=}" "$3" '`+root+`/src/model.py' "${PYTHONPATH##*:}/model.py"; "$4"; echo "$5"`,
		root+"/src/model.py", "--model="+root+"/src/model.py", filepath.Join(root, "../../short/src/model.py"), root+"/train", root+"/data"),
		"v2 v2 v2 v2 v2 v2 "+root+"/data")
	p.expect(p.inside(id, 3, `IFS=:; set -- $PYTHONPATH; echo $1; cat "$2/src/model.py"`), "/elsewhere v2")
	p.context.Dir += "/data"
	p.expect(p.inside(id, 4, "cat x ../src/model.py"), "d v2")
	p.context.Dir = job.Path(root)
	p.expect(p.leave(4)+p.leave(1)+p.sh("cat src/model.py; ls train 2>/dev/null || true"), "v3")
}

func TestWhatAJobWritesEndsUpInTheWorkTree(t *testing.T) {
	for name, state := range map[string]string{"one disk": t.TempDir(), "two disks": onAnotherDisk(t)} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, state)
			id := p.capture()
			p.sh("echo old > last.pt; touch -d yesterday last.pt")
			copied := p.inside(id, 7, `echo live > logs/7; mkdir -p out/7 src/__pycache__; echo a > out/7/x; ln -s 7 out/latest; echo 7 > best.json
				echo r7 >> results.csv; echo new > tmp; mv tmp last.pt; echo up > ../above; rm train; pwd`)
			p.inside(id, 8, "mkdir -p out/8; echo b > out/8/x; echo 8 > best.json; echo r8 >> results.csv")
			p.expect(p.sh("cat logs/7"), "live")
			p.expect(p.leave(7), "moved from its snapshot to the work tree: ../above, best.json, last.pt and 2 more; what it replaced is kept: last.before-job-7.pt")
			p.expect(p.leave(8), "moved from its snapshot to the work tree: out/8; "+
				"kept under another name, because the work tree's had changed too: best.job-8.json and results.job-8.csv")
			p.expect(p.sh("cat out/latest/x out/8/x best.json best.job-8.json results.csv results.job-8.csv last.pt last.before-job-7.pt ../above; ./train; ls src"),
				"a b 7 8 r1 r7 r1 r8 new old up v1 model.py")
			p.expect(p.leave(7)+p.sh("cat '"+copied+"/out/7/x'"), "a")
		})
	}
}

func TestARetryFindsTheCheckpointOfACrashedAttempt(t *testing.T) {
	p := newProject(t, t.TempDir())
	id := p.capture()
	p.inside(id, 1, "echo epoch3 > checkpoint; echo broken > src/extra")
	p.expect(p.inside(id, 1, "cat checkpoint"), "epoch3")
	p.leave(1)
	p.expect(p.inside(id, 1, "cat checkpoint; ./train"), "epoch3 v1")
}

func TestPruneKeepsWhatIsNeeded(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.check(p.Prune(nil, time.Now()))
	var ids []string
	for _, version := range []string{"a", "b", "c"} {
		p.sh("echo " + version + " > src/model.py")
		ids = append(ids, p.capture())
	}
	p.expect(p.capture(), ids[2])
	count := func() string { return p.sh("ls " + p.contents + " | wc -l") }
	p.inside(ids[1], 2, "echo precious > unsaved")
	p.check(p.Prune(nil, time.Now()))
	p.expect(count(), "7")
	later := time.Now().Add(2 * newFor)
	p.check(p.Prune(map[int]string{1: ids[0]}, later))
	p.expect(count(), "6")
	p.expect(p.inside(ids[0], 1, "./train"), "a")
	p.leave(1)
	p.leave(2)
	p.check(p.Prune(nil, later))
	p.expect(count()+p.sh("ls "+p.jobs+"; cat unsaved; ./train"), "0precious c")
}

func TestLimitsAndRemarks(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.sh("touch weights new.py; for i in $(seq 40); do touch part$i; done; git add weights part*; truncate -s 33M weights")
	id, remarks, err := p.Capture(t.Context(), p.context.Dir)
	if err != nil || len(remarks) != 2 || !strings.Contains(remarks[0], "new.py") || !strings.Contains(remarks[1], "weights") {
		t.Fatalf("got %q, %v", remarks, err)
	}
	p.expect(p.inside(id, 1, "wc -c < weights"), "34603008")
	p.sh("truncate -s 30M part*")
	if _, _, err := p.Capture(t.Context(), p.context.Dir); err == nil || !strings.Contains(err.Error(), "take 1.2G, and the limit is 1G") {
		t.Errorf("got %v", err)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("# branch.oid abc\x001 .M N... 100644 100644 100644 a a b c\x00u UU")
	f.Add("/x/src\nMAPPING = {'p': '/x/p'}")
	m := &jobCopy{real: "/no/such", root: "a/b"}
	f.Fuzz(func(t *testing.T, input string) {
		parseStatus(strings.Split(input, "\x00"))
		importFolders(input)
		if turned := m.turn(input); turned != input {
			t.Errorf("%q became %q", input, turned)
		}
	})
}

func BenchmarkCodeOutsideAWorkTree(b *testing.B) {
	dir := job.Path(b.TempDir())
	for b.Loop() {
		_, _ = Code(b.Context(), dir)
	}
}
