package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestSizesInEverySpelling(t *testing.T) {
	for _, spelling := range []string{"8G", "8g", "8GB", "8GiB", "8 GB", "8192M", " 8.0Gi "} {
		if got, err := ParseBytes(spelling); err != nil || got != 8*GiB {
			t.Errorf("ParseBytes(%q) = %v, %v", spelling, got, err)
		}
	}
	for bad, want := range map[string]string{
		"8": "write 8G or 8M", "": "not a size", "-1G": "not a size", "8X": "not a size", "7,5G": "not a size",
		"1e3G": "not a size", "99999999999999999999G": "too large",
	} {
		if _, err := ParseBytes(bad); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseBytes(%q) = %v, want %q", bad, err, want)
		}
	}
}

func TestDurations(t *testing.T) {
	for spelling, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "2d": 48 * time.Hour, "1d12h": 36 * time.Hour, "1.5D": 36 * time.Hour, "0": 0,
	} {
		if got, err := ParseDuration(spelling); err != nil || got != want {
			t.Errorf("ParseDuration(%q) = %v, %v", spelling, got, err)
		}
	}
	for _, bad := range []string{"", "10", "-5s", "d", "1d-1h", "soon", "99999999d"} {
		if got, err := ParseDuration(bad); err == nil {
			t.Errorf("ParseDuration(%q) = %v, want an error", bad, got)
		}
	}
}

func FuzzUnitsReadBack(f *testing.F) {
	for _, seed := range []string{"7.5G", "50%", "auto", "1d2h3m", "1500ms", "1025M", "0G"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if memory, err := ParseMemory(s); err == nil {
			if back, err := ParseMemory(memory.String()); err != nil || back != memory {
				t.Errorf("%q prints as %q, which reads as %v, %v", s, memory, back, err)
			}
		}
		if d, err := ParseDuration(s); err == nil {
			if back, err := ParseDuration(FormatDuration(d)); err != nil || back != d {
				t.Errorf("%q prints as %q, which reads as %v, %v", s, FormatDuration(d), back, err)
			}
		}
	})
}

func settingsFile(t *testing.T, content string) Paths {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Paths{Settings: path}
}

func TestUserFileOverridesTheMachines(t *testing.T) {
	paths := settingsFile(t, "\ufeff[Admission]\r\nMax_Util = 80\r\n\r\n[queue]\r\ngpus = [0,\r\n 'GPU-ab']\r\n[clusters.alpha]\r\nslurm_conf = '/a'")
	paths.MachineSettings = settingsFile(t, "admission = {max_util = 60, headroom = '1G'}").Settings
	want := Default()
	want.Admission.MaxUtil, want.Admission.Headroom = 80, GiB
	want.Queue.GPUs = []string{"0", "GPU-ab"}
	want.Clusters = map[string]Cluster{"alpha": {SlurmConf: "/a"}}
	got, err := Load(paths)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}
	if back, err := Load(settingsFile(t, got.TOML())); err != nil || !reflect.DeepEqual(back, want) {
		t.Errorf("printed settings read back as %+v, %v", back, err)
	}
}

func TestBadSettingsNameTheirLine(t *testing.T) {
	for content, want := range map[string]string{
		"[queue]\n\nmax_util = 3":             "line 3: unknown setting \"queue.max_util\": did you mean admission.max_util",
		"[queue]\npolicy = 'lifo'":            "line 2: queue.policy: \"lifo\" is not one of fifo, mmu",
		"[admission]\nheadroom = 512":         "line 2: admission.headroom: \"512\" has no unit",
		"[admission]\nheadroom = 512M":        "line 2: ",
		"[admission]\nidle_util = 101":        "line 2: admission.idle_util",
		"[monitor]\ninterval = '0s'":          "line 2: monitor.interval: \"0s\" is too small",
		"[queue]\nkeep_free=1\nkeep_free=2":   "line 3: ",
		"[clusters.alpha]\nslurm_config = ''": "line 2: unknown setting",
	} {
		if _, err := Load(settingsFile(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestSaveKeepsTheRestOfTheFile(t *testing.T) {
	paths := settingsFile(t, "# mine\n[admission]\nmax_util = 100 # percent\n\n[queue]\ngpus = [\n 0,\n]")
	for _, change := range [][2]string{{"admission.max_util", "80"}, {"admission.headroom", "1g"}, {"queue.gpus", "1,2"}, {"diagnose.idle_after", "60m"}} {
		if err := Save(paths, change[0], change[1]); err != nil {
			t.Fatal(err)
		}
	}
	if err := Save(paths, "admission.max_util", "lots"); err == nil {
		t.Error("a bad value was saved")
	}
	got, _ := os.ReadFile(paths.Settings)
	want := "# mine\n[admission]\nheadroom = '1G'\nmax_util = 80 # percent\n\n[queue]\ngpus = [1, 2]\n\n[diagnose]\nidle_after = '1h'\n"
	if string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func FuzzSettingsFile(f *testing.F) {
	f.Add(Default().TOML())
	f.Add("queue = {gpus = [[0], 1]}\n[[clusters.a]]\naccount = 1")
	f.Fuzz(func(t *testing.T, document string) {
		settings := Default()
		if settings.apply([]byte(document)) != nil {
			return
		}
		back := Default()
		if err := back.apply([]byte(settings.TOML())); err != nil || back.TOML() != settings.TOML() {
			t.Errorf("%q does not read back: %v", document, err)
		}
	})
}
