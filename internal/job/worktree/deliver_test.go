package worktree

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestDeliveryLosesNothing(t *testing.T) {
	const before = `mkdir out out.1; echo old > out/r; echo older > out.1/r; echo a > a; echo b > b; echo l1 > notes
		touch -d yesterday out/r out.1/r out out.1 a b notes`
	for name, c := range map[string]struct{ job, meanwhile, then, want, note string }{
		"a folder is moved away and made again": {
			job:  "mv out out.bak && mkdir out && echo new > out/r",
			then: "test ! -L out.bak; cat out.bak/r out/r", want: "old new", note: "as the job did: out to out.bak",
		},
		"folders are rotated": {
			job:  "mkdir archive; mv out.1 archive/2; mv out out.1; mkdir out; echo new > out/r",
			then: "cat archive/2/r out.1/r out/r", want: "older old new", note: "out.1 to archive/2",
		},
		"the last backup makes room": {
			job:  "rm -rf out.1; mv out out.1",
			then: "cat out.1/r out.before-job-7.1/r", want: "old older", note: "is kept: out.before-job-7.1",
		},
		"files are swapped": {job: "mv a t; mv b a; mv t b", then: "cat a b", want: "b a", note: "b to a"},
		"a folder is removed and made again": {
			job:  "rm -rf out; mkdir out; echo new > out/r",
			then: "cat out/r out/r.before-job-7", want: "new old", note: "is kept: out/r.before-job-7",
		},
		"sed -i beside an edit": {
			job: "sed -i s/l1/L1/ notes", meanwhile: "echo l2 >> notes",
			then: "cat notes notes.job-7", want: "l1 l2 L1", note: "had changed too: notes.job-7",
		},
		"sed -i alone": {
			job: "sed -i s/l1/L1/ notes", then: "cat notes notes.before-job-7", want: "L1 l1", note: "is kept: notes.before-job-7",
		},
		"a tracked file is added to": {job: "echo r2 >> results.csv", then: "cat results*", want: "r1 r2", note: "results.csv"},
		"a change keeps size and time": {
			job: "cp -p results.csv ../t; echo r2 > results.csv; touch -r ../t results.csv", then: "cat results.csv", want: "r2",
		},
		"a backup is made, and its original overwritten": {
			job:  "cp -r out saved; cp -a notes ./out out.1; echo new > out/r; echo l2 > notes",
			then: "cat saved/r out.1/out/r out.1/notes out/r", want: "old old l1 new",
		},
		"a link is copied": {
			job:  "sleep 0.1; /bin/cp -r out saved; /bin/cp -a out out.1/",
			then: "echo new > out/r; cat saved/r out.1/out/r", want: "old old", note: "saved",
		},
		"a link is made": {job: `ln -s "$(realpath out)" latest; echo new > out/r`, then: "test -L latest; cat latest/r", want: "new"},
		"a folder is moved into an untracked one": {
			job:  "mkdir out.1/monday; mv out out.1/monday/; mkdir out; echo new > out/r",
			then: "test ! -L out.1/monday/out; cat out.1/monday/out/r out/r", want: "old new", note: "out to out.1/monday/out",
		},
		"a link is removed": {job: "rm -r out", then: "cat out/r", want: "old", note: "still in the work tree: out"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, t.TempDir())
			p.sh(before)
			p.inside(p.capture(), 7, c.job)
			p.sh(c.meanwhile)
			if notes := p.leave(7); !strings.Contains(notes, c.note) {
				t.Errorf("the notes are %q, without %q", notes, c.note)
			}
			p.expect(p.sh(c.then), c.want)
		})
	}
}

func needRsync(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("rsync"); err != nil {
		t.Skip("needs rsync")
	}
}

func TestABackupIsWholeBeforeTheJobGoesOn(t *testing.T) {
	// Each leaves the backup of out/r at a path. $1 is a folder outside the work tree.
	for backup, path := range map[string]string{
		"rsync -a out saved/":                     "saved/out/r",
		"rsync -a ./out older/deep/ --delete":     "older/deep/out/r",
		"rsync -a out older/; rsync -a out older": "older/out/r",
		"rsync -a out $1/":                        "$1/out/r",
		"rsync -aR out $1":                        "$1/out/r",
		"rsync -a . $1":                           "$1/out/r",
		"rsync -a ./ $1/ --delete":                "$1/out/r",
		"rsync -a --exclude older older out $1; test ! -e $1/older":              "$1/out/r",
		"rsync -a src .; test -L src/cache; cp -r out $1":                        "$1/out/r",
		"rsync -a --copy-unsafe-links --exclude own . $1":                        "$1/out/r",
		"rsync -a --exclude cache src $1; test -f $1/src/model.py; cp -r out $1": "$1/out/r",
		"cp -r . $1/all":                    "$1/all/out/r",
		"cp -a ../my* $1; mv $1/my* $1/all": "$1/all/out/r",
		"cp -r --parents out $1":            "$1/out/r",
		"cp -r src saved":                   "saved/cache/r",
		"rsync -a src $1":                   "$1/src/cache/r",
	} {
		t.Run(backup, func(t *testing.T) {
			needRsync(t)
			p := newProject(t, t.TempDir())
			outside := filepath.Join(t.TempDir(), "outside")
			p.sh("mkdir -p out src/cache older/deep older/out; echo old | tee out/r src/cache/r; ln -s /absent own")
			p.check(os.Mkdir(outside, 0o700))
			p.inside(p.capture(), 1, strings.ReplaceAll(backup, "$1", `"$1"`)+"; echo new | tee out/r src/cache/r", outside)
			p.leave(1)
			p.check(os.RemoveAll(p.folder(1)))
			p.expect(p.run(p.context, []string{"cat", strings.ReplaceAll(path, "$1", outside), "out/r"}), "old new")
		})
	}
}

func TestACopyOfAFolderIsWhatItWouldBeInTheWorkTree(t *testing.T) {
	needRsync(t)
	// Each is run twice, as by a job that is retried. $1 is a folder outside the work tree.
	for _, call := range []string{
		`cp -r src "$1"`,
		`cp -at "$1" -- src`,
		`cp -rn src "$1"`,
		`rsync -a src "$1" --log-file /dev/null --timeout 600`,
		`rsync -r src "$1"`,
		`rsync -au src/ "$1/src"`,
		`rsync -a --max-size=5 src "$1"`,
		`rsync -aq --delete --exclude .git --exclude /own --exclude cache/ . "$1"`,
	} {
		t.Run(call, func(t *testing.T) {
			p := newProject(t, t.TempDir())
			p.sh("mkdir -p src/cache out; echo old | tee src/cache/r out/r; seq 9 | tee src/cache/large src/notes; ln -s /absent own; ln -s r out/latest")
			line := `mkdir "$1/src"; echo newer >"$1/src/notes"; touch -d tomorrow "$1/src/notes"; ` +
				call + " && " + call + ` && cd "$1" && find . -printf '%p %y %s\n' | sort >"$1.list"`
			want := filepath.Join(t.TempDir(), "want")
			got := filepath.Join(t.TempDir(), "got")
			p.check(errors.Join(os.Mkdir(want, 0o700), os.Mkdir(got, 0o700)))
			p.run(p.context, []string{"sh", "-ec", line, "sh", want})
			p.inside(p.capture(), 1, line, got)
			p.leave(1)
			p.run(p.context, []string{"diff", want + ".list", got + ".list"})
		})
	}
}

func TestAnRsyncThatWouldCopyOnlyLinksFailsTheJob(t *testing.T) {
	for _, call := range []string{`rsync -aq --delete --exclude .git . "$1"`, `rsync -a --delete -e ./elsewhere . "there:$1"`} {
		t.Run(call, func(t *testing.T) {
			needRsync(t)
			p := newProject(t, t.TempDir())
			backup, err := os.MkdirTemp("", "backup-") // with a name that no shell would split
			p.check(err)
			defer os.RemoveAll(backup)
			p.sh(`printf '#!/bin/sh\nshift; exec "$@"' > elsewhere; chmod +x elsewhere; ln -s /absent own; mkdir out; echo old > out/r; cp -r out ` + backup)
			p.inside(p.capture(), 1, call+" || true", backup)
			if _, err := p.Leave(1); err == nil || !strings.Contains(err.Error(), "only in the work tree") {
				t.Errorf("got %v", err)
			}
			p.expect(p.sh("cd "+backup+"; test ! -L out; cat out/r"), "old")
		})
	}
}

func TestABackupThatIsOnlyALinkFailsTheJob(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.sh("mkdir out; echo old > out/r")
	p.inside(p.capture(), 1, "/bin/cp -r out saved; echo new > out/r; echo w > weights")
	if _, err := p.Leave(1); err == nil || !strings.Contains(err.Error(), "only a link from out to saved") {
		t.Fatalf("got %v", err)
	}
	p.expect(p.leave(1)+p.sh("test ! -L saved; cat weights"), "w")
}

func TestAJobLeavesAnothersLinksAlone(t *testing.T) {
	p := newProject(t, t.TempDir())
	p.sh("mkdir out archive; echo old > out/r")
	id := p.capture()
	p.inside(id, 2, "true")
	p.inside(id, 1, "mv out archive/")
	p.expect(p.leave(2), "")
	p.expect(p.leave(1), "renamed in the work tree, as the job did: out to archive/out")
}

func TestUndeliveredOutputsAreNamedAndKept(t *testing.T) {
	p := newProject(t, t.TempDir())
	id := p.capture()
	folder := p.inside(id, 1, "mkdir -p outputs/today; echo w > src/weights; pwd")
	outputs, _ := p.Outputs(1)
	p.expect(outputs.String(), "outputs and src/weights in "+folder)

	p.sh("mv src src.away; touch src")
	if _, err := p.Leave(1); err == nil || !strings.Contains(err.Error(), "are kept in "+folder) {
		t.Fatalf("got %v", err)
	}
	if _, _, err := p.Enter(id, 1, p.context, nil); err == nil {
		t.Fatal("a new copy was made over the outputs")
	}
	p.check(p.Prune(nil, time.Now().Add(1000*time.Hour)))
	outputs, _ = p.Outputs(1)
	p.expect(outputs.String(), "src/weights in "+folder)

	p.sh("rm src; mv src.away src")
	p.leave(1)
	p.expect(p.sh("cat src/weights; ls outputs"), "w today")
	if _, found := p.Outputs(1); found {
		t.Error("the copy is still there")
	}
}

// linesUnder gives every line of every file, and follows no links.
func linesUnder(t *testing.T, folders ...string) map[string]bool {
	lines := map[string]bool{}
	for _, folder := range folders {
		err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if entry.Name() == ".git" && entry.IsDir() {
				return fs.SkipDir
			}
			if !entry.Type().IsRegular() {
				return nil
			}
			content, err := os.ReadFile(path)
			for line := range strings.Lines(string(content)) {
				lines[line] = true
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return lines
}

// fileOperations writes a script, in which each line that is written is unlike any other.
func fileOperations(random *rand.Rand, n int) string {
	names := []string{"a", "b", "out", "out/r", "out/deep", "out.bak", "new", "new/r", "src", "src/model.py", "src/x", "results.csv", "logs", "logs/l", "alias", "../up"}
	operations := []string{
		"echo TEXT > A", "echo TEXT >> A", "echo TEXT > tmp; mv tmp A", "sed -i '1i TEXT' A", "mv A B", "mv -T A B", "rm -rf A", "mkdir -p A",
		"mv A B; mkdir A; echo TEXT > A/r", "rm -rf A; mkdir A; echo TEXT > A/r", "rm -rf A; echo TEXT > A", "cp -a A B", "/bin/cp -a A B", "ln -s A B", "ln A B",
	}
	script := "set +e\n"
	for range n {
		script += strings.NewReplacer(
			"A", names[random.IntN(len(names))], "B", names[random.IntN(len(names))], "TEXT", fmt.Sprint("text", random.Uint64()),
		).Replace(operations[random.IntN(len(operations))]) + "\n"
	}
	return script + "true"
}

func TestRandomFileOperationsLoseNoContent(t *testing.T) {
	seeds := 10
	if os.Getenv("COTENANT_LONG") != "" {
		seeds = 400
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			state := t.TempDir()
			if seed%2 == 1 {
				state = onAnotherDisk(t)
			}
			p := newProject(t, state)
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			p.sh("mkdir out; for f in a b out/r src/x logs/l ../up; do echo text of $f > $f; done; touch -d yesterday a b out/r out ../up")
			id := p.capture()
			scripts := []string{fileOperations(random, 8), fileOperations(random, 4), fileOperations(random, 4)}
			p.inside(id, 1, scripts[0])
			p.inside(id, 2, scripts[1])
			p.sh(scripts[2])

			// From here on only cotenant acts.
			lab := filepath.Dir(string(p.context.Dir))
			users := linesUnder(t, lab)
			jobs := linesUnder(t, p.jobs)
			kept := []string{lab}
			for _, jobID := range []int{1, 2} {
				if _, err := p.Leave(jobID); err != nil && strings.Contains(err.Error(), "are kept in") {
					kept = append(kept, p.folder(jobID))
				}
			}
			p.check(p.Prune(nil, time.Now().Add(2*newFor)))
			inWorkTree := linesUnder(t, lab)
			for line := range users {
				if !inWorkTree[line] {
					t.Errorf("the user's %q is lost, after %q", line, scripts)
				}
			}
			anywhere := linesUnder(t, kept...)
			for line := range jobs {
				if strings.HasPrefix(line, "text") && !anywhere[line] {
					t.Errorf("the job's %q is lost, after %q", line, scripts)
				}
			}
		})
	}
}

func onAnotherDisk(t *testing.T) string {
	folder, err := os.MkdirTemp("/dev/shm", "snapshots-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(folder) })
	return folder
}
