package progress

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The lines are made up, in the forms that tqdm's format_meter and Keras's Progbar give.
func TestBars(t *testing.T) {
	t.Parallel()
	const inner = "\n\r 50%|█████     | 5/10 [00:20<00:20,  4.00s/it]\x1b[A"
	const keras = "\b\b\b\r\x1b[1m 25/100\x1b[0m \x1b[32m━━━━━\x1b[0m\x1b[37m━━━━━━━━━━━━━━━\x1b[0m \x1b[1m1:15\x1b[0m 1s/step - loss: 0.4000"
	for name, test := range map[string]struct{ log, want string }{
		"no bar":       {"step 3/10 loss 0.2\n50% of the data is held out\n", "none"},
		"tqdm":         {"\r  0%|          | 0/400 [00:00<?, ?it/s]\r 25%|██▌       | 101/400 [01:30<04:30,  1.11it/s, loss=0.4]", "25.2% 4m30s whole"},
		"not begun":    {"\r  0%|          | 0/400 [00:00<?, ?it/s]", "0% ? part"},
		"ascii, hours": {"\rtrain:  10%|#         | 1/10 [01:40<1:15:00, 100.00s/it]", "10% 1h15m0s whole"},
		"no columns":   {"\r 10% 1/10 [01:40<15:00, 100.00s/it]", "10% 15m0s whole"},
		"scaled":       {"\rweights.bin:  45%|████▌     | 900M/2.00G [00:09<00:11, 100MB/s]", "45% 11s part"},
		"finished":     {"\r100%|██████████| 4/4 [00:08<00:00,  2.00s/it]\ntraining\n", "none"},
		"abandoned":    {"\r 25%|██▌       | 1/4 [01:30<04:30, 90.00s/it]\n" + strings.Repeat("step\n", 30), "none"},
		"trainer":      {"\r 25%|██▌       | 1/4 [01:30<04:30, 90.00s/it]\r     \r{'loss': 0.5}\n", "25% 4m30s whole"},
		"nested":       {"\r 20%|██        | 2/10 [01:20<05:20, 40.00s/it]" + strings.Repeat(inner, 1000), "20% 5m0s whole"},
		"lightning":    {"\rEpoch 0:  80%|████████  | 80/100 [01:20<00:20,  1.00it/s, v_num=3]", "80% 20s part"},
		"epochs":       {"\rEpoch [3/4]:  50%|█████     | 5/10 [00:20<00:20,  4.00s/it]", "62.5% 1m0s whole"},
		"keras 3":      {"Epoch 2/4\n" + strings.Repeat(keras, 500), "31.2% 4m35s whole"},
		"keras 2":      {"Epoch 2/4\n\r 25/100 [======>.......................] - ETA: 1:15 - loss: 0.4000", "31.2% 4m35s whole"},
		"keras, ended": {"Epoch 1/4\n\r100/100 [==============================] - 100s 1s/step - loss: 0.4000\nEpoch 2/4\n", "25% 5m0s whole"},
		"keras, alone": {"evaluating\n" + keras, "25% 1m15s part"},
		"absurd":       {"\r  1%|          | 1/100 [00:01<99999999999999999999:00:00, 1.00s/it]", "1% ? part"},
	} {
		log := filepath.Join(t.TempDir(), "log")
		now := time.Now().Truncate(time.Second)
		if err := os.WriteFile(log, []byte(test.log), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(log, now, now); err != nil {
			t.Fatal(err)
		}
		got := "none"
		if p, known := Read(log, now.Add(-100*time.Second), now).Get(); known {
			got = spell(p, now)
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func spell(p Progress, now time.Time) string {
	left := "?"
	if p.EndsAt.Known {
		left = p.EndsAt.Value.Sub(now).String()
	}
	if p.WholeJob {
		return fmt.Sprintf("%g%% %s whole", p.Percent, left)
	}
	return fmt.Sprintf("%g%% %s part", p.Percent, left)
}
