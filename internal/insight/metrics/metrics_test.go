package metrics

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"cotenant/config"
	"cotenant/internal/admit/machine"
	"cotenant/internal/base/text"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
	"cotenant/monitor"
)

// parse reads metrics with Prometheus's own parser.
func parse(t *testing.T, r io.Reader) map[string][]Sample {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(r)
	if err != nil {
		t.Fatal(err)
	}
	samples := map[string][]Sample{}
	for name, family := range families {
		name = strings.TrimPrefix(name, "cotenant_")
		for _, metric := range family.GetMetric() {
			sample := Sample{labels{}, metric.GetGauge().GetValue() + metric.GetCounter().GetValue()}
			for _, label := range metric.GetLabel() {
				sample.Labels[label.GetName()] = label.GetValue()
			}
			samples[name] = append(samples[name], sample)
		}
	}
	return samples
}

func FuzzHostileNames(f *testing.F) {
	for _, name := range []string{"train.py", `a"} 1` + "\ncotenant_driver_up 0", `back\slash\`, `\n`, "\xff\xfe", "\x1b[2J\r\x00", "訓練 #{},="} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		gpu := machine.GPU{
			Reading:   monitor.Reading{Name: name, UUID: name, MemoryTotal: config.Known(config.GiB)},
			Processes: []machine.Process{{Process: monitor.Process{Name: monitor.Text(name), User: monitor.Text(name), Memory: config.Known(config.MiB)}}},
			Claims:    []machine.Claim{{ID: name, User: name, Name: name}},
		}
		queue := api.Listing{Counts: map[job.State]int{job.Queued: 3}}
		var out bytes.Buffer
		if err := Write(&out, Gather(machine.View{GPUs: []machine.GPU{gpu}}, config.Known(queue))); err != nil {
			t.Fatal(err)
		}
		got := parse(t, &out)
		if p := got["process_gpu_memory_bytes"]; len(p) != 1 || p[0].Labels["name"] != text.Clean(name) || p[0].Value != 1<<20 {
			t.Errorf("the process: %v", p)
		}
		if len(got["driver_up"]) != 1 || got["claim_memory_bytes"][0].Value != 1<<30 || got["queue_jobs"][1].Value != 3 || got["gpu_util_ratio"] != nil {
			t.Errorf("got %v", got)
		}
	})
}

func TestTheCommandPrints(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576, 24576)
	m.Exec("gpurig", "set", "0", "lost", "1")
	m.Start("bash", "-c", `exec -a $'a"\\\n\xff' gpurig job --mem 2048 --util 40 --work 600`)
	var got map[string][]Sample
	rig.Eventually(t, "the process shows", func() bool {
		got = parse(t, strings.NewReader(m.Run("metrics")+"\n"))
		return len(got["process_gpu_memory_bytes"]) == 1 && got["process_gpu_memory_bytes"][0].Value == 2<<30
	})
	if up := got["gpu_up"]; up[0].Value != 0 || up[1].Value != 1 || len(got["gpu_util_ratio"]) != 1 || got["gpu_util_ratio"][0].Value != 0.4 ||
		got["process_gpu_util_ratio"][0].Labels["name"] != `a"\ ?` || got["queue_up"][0].Value != 0 {
		t.Errorf("got %v", got)
	}
	if families := rig.JSON[struct{ Metrics []Family }](m, "metrics").Metrics; len(families) != len(got) {
		t.Errorf("JSON has %d metrics, and the text %d", len(families), len(got))
	}
	if result := m.Try("cotenant", "metrics", "--listen", "somewhere"); result.Status != 2 {
		t.Errorf("got %+v", result)
	}
}

func TestItServesOnLoopbackAndOutlastsABadDriver(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	m.Exec("gpurig", "set", "0", "driver_mismatch", "1")
	server := m.Command("cotenant", "metrics", "--listen", ":0")
	stderr, _ := server.StderrPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	said, _ := bufio.NewReader(stderr).ReadString('\n')
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(said)
	if url == "" {
		t.Fatalf("it said %q", said)
	}
	scrape := func() map[string][]Sample {
		response, err := http.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return parse(t, response.Body)
	}
	if got := scrape(); got["driver_up"][0].Value != 0 {
		t.Errorf("got %v", got)
	}
	m.Exec("gpurig", "set", "0", "driver_mismatch", "0")
	rig.Eventually(t, "the readings that need two samples come", func() bool { return len(scrape()["gpu_sm_occupancy_ratio"]) == 1 })
}
