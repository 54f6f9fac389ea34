package metric

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"cotenant/config"
	"cotenant/internal/job/joblog"
)

func newLog(t testing.TB, limit config.Bytes) (string, *joblog.Writer) {
	path := filepath.Join(t.TempDir(), "log")
	w := joblog.NewWriter(path, limit)
	t.Cleanup(func() { w.Close() })
	return path, w
}

func read(t testing.TB, r *Reader, typed string, ended bool) Summary {
	t.Helper()
	rules, err := Add(nil, typed)
	if err != nil {
		t.Fatal(err)
	}
	caughtUp, err := r.Read(rules, ended, time.Hour)
	if !caughtUp {
		t.Fatal(err)
	}
	return r.Readings()[0].Summary
}

func valuesIn(t testing.TB, output, typed string) string {
	path, w := newLog(t, config.GiB)
	fmt.Fprint(w, output)
	r := Open(path)
	last := read(t, r, typed, true)
	var values []string
	for _, p := range r.Curve(r.Readings()[0].Name) {
		values = append(values, Format(p.Value))
	}
	return strings.TrimSpace(strings.Join(values, " ") + " " + last.NotFinite)
}

// The lines are made up, in the forms that these give: Keras's Progbar, tqdm's format_meter, Lightning's TQDMProgressBar
// and _print_results, and the Trainer's ProgressCallback and log_metrics.
func TestOutputOfFrameworks(t *testing.T) {
	t.Parallel()
	const keras3 = "Epoch 1/2\n\r\x1b[1m 1/50\x1b[0m \x1b[37m━━━━━━━━━━━━━━━━━━━━\x1b[0m \x1b[1m49s\x1b[0m 1s/step - accuracy: 0.1250 - loss: 2.3100" +
		"\b\b\b\r\x1b[1m50/50\x1b[0m \x1b[32m━━━━━━━━━━━━━━━━━━━━\x1b[0m\x1b[37m\x1b[0m \x1b[1m3s\x1b[0m 41ms/step - accuracy: 0.8012 - loss: 9.1000e-04 - val_accuracy: 0.7800 - val_loss: nan\n" +
		"Epoch 1: val_accuracy improved from -inf to 0.78000, saving model to best.keras\n"
	const lightning = "\rEpoch 0:  50%|█████     | 5/10 [00:01<00:01,  4.90it/s, v_num=7, train/loss=0.510]" +
		"\n\rValidation DataLoader 0:  50%|█████     | 1/2 [00:00<00:00, 80.00it/s]\x1b[A" +
		"\rEpoch 0: 100%|██████████| 10/10 [00:02<00:00,  4.90it/s, v_num=7, train/loss=0.400, val_acc=0.700]" +
		"\rEpoch 1:  50%|█████     | 5/10 [00:01<00:01,  4.90it/s, v_num=7, train/loss=3.1e-5, val_acc=0.700]" +
		"\rEpoch 1: 100%|██████████| 10/10 [00:02<00:00,  4.90it/s, v_num=7, train/loss=nan.0, val_acc=0.810]\n"
	const trainer = "\r 50%|█████     | 10/20 [00:04<00:04,  2.50it/s]\r     \r{'loss': 1.204, 'grad_norm': 3.5, 'learning_rate': 2.5e-05, 'epoch': 1.0}\n" +
		"{'eval_loss': 0.93, 'eval_f1': 0.61, 'epoch': 1.0}\n{'loss': '0.8811', 'learning_rate': '0', 'epoch': '2'}\n" +
		"{'train_runtime': 8.1, 'train_loss': 1.04}\n***** eval metrics *****\n  eval_f1      =       0.66\n  eval_runtime = 0:00:01.20\n"
	for _, test := range []struct{ output, rule, want string }{
		{keras3, "loss", "2.31 0.00091"},
		{keras3, "val_accuracy", "0.78"},
		{keras3, "val_loss", "nan"},
		{"50/50 - 3s - 60ms/step - loss: 0.3120 - val_loss: 0.4410\n", "val_loss", "0.441"},
		{"\r50/50 [==============================] - 3s 60ms/step - loss: 0.3120 - acc: 0.9010\n", "acc", "0.901"},
		{lightning, "val_acc", "0.7 0.81"},
		{lightning, "train/loss", "0.51 0.4 3.1e-05 nan"},
		{lightning, "loss", ""},
		{"│\x1b[36m \x1b[0m\x1b[36m    test_acc     \x1b[0m\x1b[36m \x1b[0m│\x1b[35m \x1b[0m\x1b[35m   0.9125    \x1b[0m│\n", "test_acc", "0.9125"},
		{"       Test metric             DataLoader 0\n────\n        test_acc            0.9125\n", "test_acc", "0.9125"},
		{trainer, "loss", "1.204 0.8811"},
		{trainer, "learning_rate", "2.5e-05 0"},
		{trainer, "eval_f1", "0.61 0.66"},
		{trainer, "eval_runtime", ""},
		{"\rloss:  40%|████      | 4/10 [00:08<00:12,  2.00s/it, loss=0.25, lr=1e-3]", "loss", "0.25"},
	} {
		if got := valuesIn(t, test.output, test.rule); got != test.want {
			t.Errorf("%s in %q: got %q, want %q", test.rule, test.output, got, test.want)
		}
	}
}

func TestOutputOfScripts(t *testing.T) {
	t.Parallel()
	for output, want := range map[string]string{
		"acc=0.93": "0.93", "acc: 93.1%": "93.1", "acc: 93.1%|loss: 2": "93.1", "Acc = .5.": "0.5", "ACC\t-2\r\n": "-2", "step 3 acc 0.4, x": "0.4",
		`{"acc":1e-2,"x":3}`: "0.01", `{"m": "{\"acc\": 7}"}`: "7", `{"acc": -Infinity}`: "-inf", `{"acc": null}`: "", "acc=1\nacc=1\n": "1 1",
		"{'acc': tensor(0.25, device='cuda:0')}": "0.25", "{'acc': np.float64(0.5)}": "0.5", "acc: tensor([3.])": "3", "acc: 1,234.5": "1234.5",
		"acc=0,123": "0", "\x1b[1;32macc\x1b[0m: \x1b[1m0.5\x1b[0m": "0.5", "| acc | 0.5 |": "0.5", "acc: 12ms": "12",
		"val_acc=1 val/acc=2 macc=3 acc5=4 acc_1=5 --acc 6 acc@1 7": "", "acc: 2026-01-02": "", "acc: 1.2.3": "", "acc:\n5": "", "acc: info": "", "acc: -": "",
	} {
		if got := valuesIn(t, output, "acc"); got != want {
			t.Errorf("%q: got %q, want %q", output, got, want)
		}
	}
	got := valuesIn(t, " * Acc@1 \x1b[1m71.5\x1b[0m Acc@5 90\r\nAcc@1 none\nbest 72", `top1=Acc@1 (\S+)|^best (\d+)$`)
	if got != "71.5 72" {
		t.Errorf("by an expression: %q", got)
	}
}

func TestRules(t *testing.T) {
	t.Parallel()
	rules, err := Add([]Rule{{Name: "old"}}, "none\na, b\na=x(\\d{1,3})")
	if err != nil || Spell(rules) != "a=x(\\d{1,3})\nb" {
		t.Errorf("%v, %v", rules, err)
	}
	for typed, want := range map[string]string{
		`a=(?<=x)\d`: "cannot look ahead", `a=\d+`: "no group", "a=(.{999})": "too large", "a=(" + strings.Repeat("x", 2000) + ")": "too large",
		"=(1)": "not a name", "a\x1b[2J": "not a name", "a,b=(1)": "of its own", "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q": "at most 16",
	} {
		if _, err := Add(nil, typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: %v", typed, err)
		}
	}
}

// However the output is cut, and wherever a new reader takes over, no half-written number is taken and no value is lost.
func TestALogThatGrowsAndDropsItsMiddle(t *testing.T) {
	t.Parallel()
	const count = 6000
	var output strings.Builder
	for i := range count {
		fmt.Fprintf(&output, "\rstep %d [loss=%d.5e+1]", i, 1000+(i+count/2)%count)
	}
	path, w := newLog(t, 16*config.KiB)
	random := rand.New(rand.NewPCG(1, 2))
	r := Open(path)
	for rest := output.String(); rest != ""; {
		n := min(1+random.IntN(1500), len(rest))
		fmt.Fprint(w, rest[:n])
		rest = rest[n:]
		if so := read(t, r, "loss", false); so.Min.Known && so.Min.Value < 10005 {
			t.Fatalf("it took %v", so.Min.Value)
		}
		if random.IntN(10) == 0 {
			if err := r.Save(); err != nil {
				t.Fatal(err)
			}
			r = Open(path)
		}
	}
	want := Summary{Last: config.Known(39995.0), Min: config.Known(10005.0), Max: config.Known(69995.0)}
	if got := read(t, r, "loss", false); got != want {
		t.Errorf("got %+v", got)
	}
	curve := r.Curve("loss")
	if len(curve) > mostPoints || len(curve) < mostPoints/2 || curve[len(curve)-1].N != count-1 {
		t.Errorf("the curve has %d points, and ends in %v", len(curve), curve[len(curve)-1])
	}
	late := read(t, r, `late=loss=([^\]]+)`, true)
	if late.Last != want.Last || late.Min.Value < 10005 {
		t.Errorf("from what is left of the log: %+v", late)
	}
}

func TestAHugeLineAndASpentBudget(t *testing.T) {
	t.Parallel()
	path, w := newLog(t, config.GiB)
	fmt.Fprint(w, strings.Repeat("x", 3*chunkSize), strings.Repeat(` {"acc": 12345},`, chunkSize/4), `{"acc": 20000}`)
	r := Open(path)
	steps := 0
	for caughtUp := false; !caughtUp; steps++ {
		caughtUp, _ = r.Read([]Rule{{Name: "acc"}}, true, 0)
	}
	if got := r.Readings()[0].Describe(); got != "20000 (from 12345 to 20000)" || steps < 5 {
		t.Errorf("%s, in %d steps", got, steps)
	}
}

func TestSummariesKeepTheirOrderInJSON(t *testing.T) {
	t.Parallel()
	sent := Summaries{{"z", Summary{Min: config.Known(1.0), Max: config.Known(2.0), NotFinite: "nan"}}, {`a"`, Summary{}}}
	const want = `{"z":{"last":null,"min":1,"max":2,"not_finite":"nan"},"a\"":{"last":null,"min":null,"max":null}}`
	encoded, err := json.Marshal(sent)
	if err != nil || string(encoded) != want {
		t.Fatalf("%s, %v", encoded, err)
	}
	var got Summaries
	if err := json.Unmarshal(encoded, &got); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("%v, %v", got, err)
	}
}

func FuzzFindByName(f *testing.F) {
	for _, seed := range []string{"acc=1,234.5e-", "\x1b[1macc\x1b[", `acc\":'tensor([-inf`, "acc 5%|█"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, lines []byte) {
		s := &series{Stride: 1}
		byName([]byte("acc"))(s, lines)
		if _, err := json.Marshal(s); err != nil || s.Min.Value > s.Max.Value {
			t.Errorf("%+v, %v", s, err)
		}
	})
}
