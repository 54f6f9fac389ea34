package e2e

import (
	"cmp"
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"cotenant/config"
	"cotenant/internal/job"
	"cotenant/internal/job/api"
	"cotenant/internal/testing/rig"
)

// A recordedCard is what nvidia-smi printed, read here without the rig's reader.
type recordedCard struct {
	driver, name string
	readings     map[string]string // by the key in `status --json`
	slices       []string          // their sizes
	processes    int
}

func readDump(t *testing.T, content []byte) recordedCard {
	t.Helper()
	var log struct {
		Driver string `xml:"driver_version"`
		GPU    struct {
			Name         string   `xml:"product_name"`
			Total        string   `xml:"fb_memory_usage>total"`
			Reserved     string   `xml:"fb_memory_usage>reserved"`
			Used         string   `xml:"fb_memory_usage>used"`
			Free         string   `xml:"fb_memory_usage>free"`
			Util         string   `xml:"utilization>gpu_util"`
			Encoder      string   `xml:"utilization>encoder_util"`
			Temperature  string   `xml:"temperature>gpu_temp"`
			Fan          string   `xml:"fan_speed"`
			OldPower     string   `xml:"power_readings>power_draw"`
			Power        string   `xml:"gpu_power_readings>power_draw"`
			AveragePower string   `xml:"gpu_power_readings>average_power_draw"`
			OldLimit     string   `xml:"power_readings>enforced_power_limit"`
			Limit        string   `xml:"gpu_power_readings>current_power_limit"`
			Clock        string   `xml:"clocks>sm_clock"`
			MemoryClock  string   `xml:"clocks>mem_clock"`
			MaxClock     string   `xml:"max_clocks>sm_clock"`
			Width        string   `xml:"pci>pci_gpu_link_info>link_widths>current_link_width"`
			MaxWidth     string   `xml:"pci>pci_gpu_link_info>link_widths>max_link_width"`
			ECC          string   `xml:"ecc_errors>volatile>dram_uncorrectable"`
			RemapFailed  string   `xml:"remapped_rows>remapped_row_failure"`
			Slices       []string `xml:"mig_devices>mig_device>fb_memory_usage>total"`
			PIDs         []string `xml:"processes>process_info>pid"`
		} `xml:"gpu"`
	}
	err := xml.Unmarshal(content, &log)
	if err != nil {
		t.Fatal(err)
	}
	g := log.GPU
	return recordedCard{driver: log.Driver, name: g.Name, slices: g.Slices, processes: len(g.PIDs), readings: map[string]string{
		"memory_total_bytes": g.Total, "memory_reserved_bytes": g.Reserved, "memory_used_bytes": g.Used, "memory_free_bytes": g.Free,
		"util_percent": g.Util, "encoder_percent": g.Encoder, "temperature_celsius": g.Temperature, "fan_percent": g.Fan,
		"power_watts": cmp.Or(g.OldPower, g.Power, g.AveragePower), "power_limit_watts": cmp.Or(g.OldLimit, g.Limit),
		"sm_clock_mhz": g.Clock, "memory_clock_mhz": g.MemoryClock, "max_sm_clock_mhz": g.MaxClock,
		"pcie_width": g.Width, "max_pcie_width": g.MaxWidth, "uncorrected_ecc_errors": g.ECC, "row_remapping_failed": g.RemapFailed,
	}}
}

// readCapture goes by the capture's --query-gpu, where the rig goes by its -q. The gauges moved between the two, so those come from -q.
func readCapture(content string) recordedCard {
	query, rest, _ := strings.Cut(content, "# idle :: query-gpu")
	lines := strings.Split(rest, "\n")
	values := strings.Split(lines[4], ", ")
	field := map[string]string{}
	for i, heading := range strings.Split(lines[3], ", ") {
		field[strings.Fields(heading)[0]] = values[i]
	}
	card := recordedCard{driver: field["driver_version"], name: field["name"], processes: strings.Count(query, " Process ID "), readings: map[string]string{}}
	for key, name := range map[string]string{
		"memory_total_bytes": "memory.total", "memory_reserved_bytes": "memory.reserved", "memory_used_bytes": "memory.used",
		"memory_free_bytes": "memory.free", "util_percent": "utilization.gpu", "encoder_percent": "utilization.encoder",
		"power_limit_watts": "enforced.power.limit", "max_sm_clock_mhz": "clocks.max.sm",
		"pcie_width": "pcie.link.width.current", "max_pcie_width": "pcie.link.width.max",
		"uncorrected_ecc_errors": "ecc.errors.uncorrected.volatile.total", "row_remapping_failed": "remapped_rows.failure",
	} {
		card.readings[key] = field[name]
	}
	for key, pattern := range map[string]string{
		"temperature_celsius": `GPU Current Temp +: (.*)`, "fan_percent": `Fan Speed +: (.*)`, "power_watts": `Power Draw +: (\d.*)`,
		"sm_clock_mhz": ` SM +: (.* MHz)`, "memory_clock_mhz": ` Memory +: (.* MHz)`,
	} {
		card.readings[key] = regexp.MustCompile(pattern).FindStringSubmatch(query)[1]
	}
	for _, match := range regexp.MustCompile(`Shared FB Memory Usage\s+Total +: (\d+ MiB)`).FindAllStringSubmatch(query, -1) {
		card.slices = append(card.slices, match[1])
	}
	return card
}

func readCard(t *testing.T, file string) recordedCard {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if filepath.Ext(file) == ".xml" {
		return readDump(t, content)
	}
	return readCapture(string(content))
}

// agrees compares a JSON value with nvidia-smi's words for it. N/A must be null.
func agrees(got any, recorded string) bool {
	if recorded == "Yes" || recorded == "No" {
		return got == (recorded == "Yes")
	}
	digits, unit, _ := strings.Cut(recorded, " ")
	want, err := strconv.ParseFloat(strings.TrimSuffix(digits, "x"), 64)
	if err != nil {
		return got == nil
	}
	number, known := got.(float64)
	if unit == "MiB" {
		// nvidia-smi rounds total, reserved, used and free each by itself.
		return known && math.Abs(number/float64(config.MiB)-want) <= 2
	}
	return known && math.Abs(number-want) < 0.01
}

func (card recordedCard) compare(t *testing.T, m *rig.Machine) {
	t.Helper()
	status := rig.JSON[struct {
		Driver string `json:"driver_version"`
		GPUs   []map[string]any
	}](m, "status")
	if status.Driver != card.driver || len(status.GPUs) != 1+len(card.slices) {
		t.Fatalf("got %v, want %+v", status, card)
	}
	gpu := status.GPUs[0]
	processes, _ := gpu["processes"].([]any)
	if gpu["name"] != card.name || gpu["error"] != nil || len(processes) != card.processes {
		t.Errorf("got %v, want %+v", gpu, card)
	}
	for key, recorded := range card.readings {
		if len(card.slices) > 0 && strings.HasPrefix(key, "memory_") && strings.HasSuffix(key, "_bytes") {
			recorded = "N/A" // only root is told the memory of a card in MIG mode
		}
		got, present := gpu[key]
		if !present || !agrees(got, recorded) {
			t.Errorf("%s is %v, and the recording has %q", key, got, recorded)
		}
	}
	for i, size := range card.slices {
		slice := status.GPUs[1+i]
		if !agrees(slice["memory_total_bytes"], size) || slice["mig_slice"] != float64(i) || slice["util_percent"] != nil {
			t.Errorf("slice %d has %s in the recording: %v", i, size, slice)
		}
	}
}

// nightReport is the part of `report --json` that the recordings bear on.
type nightReport struct {
	Jobs []struct {
		ID       int
		State    job.State
		Attempts int
		Peak     config.Maybe[config.Bytes] `json:"peak_memory_bytes"`
	}
	GPUs []reportedGPU
}

type reportedGPU struct {
	Label    string
	Watched  float64               `json:"watched_seconds"`
	Util     config.Maybe[float64] `json:"util_percent"`
	Timeline []struct {
		JobID int `json:"job_id"`
	}
}

func TestRecordedCards(t *testing.T) {
	t.Parallel()
	// These were recorded under load, which ends before the job is queued.
	busy := []string{"rtx-3080-v13.xml", "linux-l40s-595.80.txt"}
	// These hold over a gigabyte that is no graphics process's, so they are not idle, and a job has to say what it needs.
	inUse := []string{"rtx-3080-v12.xml", "rtx-4000-sff-ada-v13.xml"}
	for _, file := range slices.Concat(rig.Data(t, "driver/xml/*.xml"), rig.Data(t, "driver/captures/*.txt")) {
		name := filepath.Base(file)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t)
			m.Exec("gpurig", "init", "--from", file)
			card := readCard(t, file)
			card.compare(t, m)

			if slices.Contains(busy, name) {
				m.Exec("gpurig", "set", "0", "unowned_util", "0", "unowned_mib", "0")
			}
			add := []string{"add"}
			if slices.Contains(inUse, name) {
				add = append(add, "--mem", "1G")
			}
			m.Run(append(add, "--", "sh", "-c", "gpurig job --mem 700 --work 600 & until [ -e go ]; do sleep 0.1; done; kill $!")...)
			peak := config.Known(700 * config.MiB)
			rig.Eventually(t, "the job is seen at work", func() bool {
				shown := rig.JSON[api.Job](m, "show", "1")
				return shown.State == job.Running && shown.PeakMemory == peak && strings.Contains(m.Run("logs", "1"), "running on")
			})
			m.Write("go", "")
			m.Run("wait", "1")

			label := strings.TrimPrefix(m.Run("logs", "1"), "running on GPU ")
			if strings.Contains(label, ":") != (len(card.slices) > 0) {
				t.Errorf("it ran on GPU %s", label)
			}
			report := rig.JSON[nightReport](m, "report")
			onItsGPU := slices.ContainsFunc(report.GPUs, func(gpu reportedGPU) bool { return gpu.Label == label && len(gpu.Timeline) == 1 })
			if len(report.Jobs) != 1 || report.Jobs[0].State != job.Succeeded || report.Jobs[0].Peak != peak || !onItsGPU {
				t.Errorf("it ran on GPU %s, and the report has %+v", label, report)
			}
		})
	}
}

func TestTheRigRefusesWhatIsNoRecording(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 24576)
	file := m.Write("notes.txt", "a card\n")
	contains(t, m.Try("gpurig", "init", "--from", file).Stderr, "notes.txt", "nvidia-smi -q")
	contains(t, m.Try("gpurig", "job", "--play", file).Stderr, "notes.txt", "t_s,util_percent")
}
