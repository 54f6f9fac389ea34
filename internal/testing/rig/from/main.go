// Command from is `gpurig init --from`. It reads what nvidia-smi said of real cards, and has gpurig make the like.
package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

func main() {
	err := run(os.Args[1], os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "gpurig:", err)
		os.Exit(2)
	}
}

func run(gpurig string, files []string) error {
	var logs []*node
	for _, file := range files {
		log, err := read(file)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		logs = append(logs, log)
	}
	for _, args := range commands(logs) {
		out, err := exec.Command(gpurig, args...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w: %s", args[0], err, out)
		}
	}
	return nil
}

func read(file string) (*node, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	log, err := parse(content)
	if err != nil {
		return nil, err
	}
	if len(log.all("gpu/fb_memory_usage/total")) == 0 {
		return nil, errors.New("it describes no GPU's memory: record all of `nvidia-smi -q -x`")
	}
	return log, nil
}

// A command is the arguments of one run of gpurig.
type command []string

func (c command) with(setting string, value float64) command {
	return append(c, setting, whole(value))
}

func (c command) flag(setting string, on bool) command {
	if !on {
		return c
	}
	return append(c, setting, "1")
}

func whole(value float64) string { return strconv.Itoa(int(math.Round(value))) }

// commands make one machine of all the cards. It has the first log's driver.
func commands(logs []*node) []command {
	var cards []*node
	for _, log := range logs {
		cards = append(cards, log.all("gpu")...)
	}
	create := command{"init"}
	for _, card := range cards {
		create = append(create, whole(card.number("fb_memory_usage/total")))
	}
	all := []command{create, driver(logs[0])}
	for index, card := range cards {
		label := strconv.Itoa(index)
		all = append(all, readings(label, card))
		all = append(all, slices(label, card)...)
		all = append(all, processes(label, card)...)
	}
	return all
}

func driver(log *node) command {
	var major, minor float64
	_, _ = fmt.Sscanf(strings.Replace(log.text("cuda_version"), ".", " ", 1), "%g %g", &major, &minor) // an unknown one stays 0
	return command{"set", "0", "driver", firstWord(log.text("driver_version"))}.with("cuda_version", 1000*major+10*minor)
}

func readings(label string, card *node) command {
	util := card.number("utilization/gpu_util", "utilization/gpu")
	power := card.number("gpu_power_readings/power_draw", "gpu_power_readings/average_power_draw", "gpu_power_readings/instant_power_draw",
		"gpu_power_readings/instantaneous_power_draw", "power_readings/power_draw")
	limit := card.number("gpu_power_readings/current_power_limit", "gpu_power_readings/gpu_ceiling_power_limit/current_power_limit",
		"power_readings/enforced_power_limit")
	const link = "pci/pci_gpu_link_info/link_widths/"
	return command{"set", label, "name", card.text("product_name")}.
		with("reserved_mib", card.number("fb_memory_usage/reserved")).
		with("temp_c", card.number("temperature/gpu_temp", "temperature/gpu_current_temp")).
		with("fan", card.number("fan_speed")).
		with("idle_mw", milli(power)).
		with("limit_mw", milli(limit)).
		with("sm_clock", card.number("clocks/sm_clock", "clocks/sm")).
		with("memory_clock", card.number("clocks/mem_clock", "clocks/memory")).
		with("max_sm_clock", card.number("max_clocks/sm_clock", "max_clocks/sm")).
		with("throttle", clockEvents(card)).
		with("pcie_width", card.number(link+"current_link_width", "pci/gpu_link_info/link_width/current")).
		with("max_pcie_width", card.number(link+"max_link_width", "pci/gpu_link_info/link_width/max")).
		with("ecc_errors", uncorrectedErrors(card)).
		with("remap_failed", yesOrNo(card.text("remapped_rows/remapped_row_failure", "remapped_rows/remapping_failure_occurred"))).
		flag("remap_pending", card.text("remapped_rows/remapped_row_pending", "remapped_rows/pending") == "Yes").
		with("unowned_util", max(util, 0)).
		with("unowned_dram", max(card.number("utilization/memory_util", "utilization/memory"), 0)).
		flag("no_util", util == absent).
		flag("no_engines", card.number("utilization/encoder_util", "utilization/encoder") == absent).
		flag("no_pcie_traffic", card.number("pci/tx_util", "pci/tx_throughput") == absent).
		flag("exclusive", card.text("compute_mode") == "Exclusive_Process").
		flag("prohibited", card.text("compute_mode") == "Prohibited").
		with("capability", capability(card)).
		flag("no_gpm", capability(card) < 90).
		with("cores", absent) // nvidia-smi does not count them
}

func milli(value float64) float64 {
	if value == absent {
		return absent
	}
	return 1000 * value
}

func yesOrNo(answer string) float64 {
	switch answer {
	case "Yes":
		return 1
	case "No":
		return 0
	}
	return absent
}

// capability is 86 for sm_86. nvidia-smi -q names only the architecture, and old drivers not even that.
func capability(card *node) float64 {
	switch card.text("product_architecture") {
	case "Volta":
		return 70
	case "Turing":
		return 75
	case "Ampere":
		if card.text("mig_mode/current_mig", "mig_mode/current") != "N/A" {
			return 80 // only the A100 and the A30 have MIG
		}
		return 86
	case "Ada Lovelace":
		return 89
	case "Hopper":
		return 90
	}
	return absent
}

func clockEvents(card *node) float64 {
	bits := map[string]int{
		"idle": 0x1, "sw_power_cap": 0x4, "hw_slowdown": 0x8,
		"sw_thermal_slowdown": 0x20, "hw_thermal_slowdown": 0x40, "hw_power_brake_slowdown": 0x80,
	}
	mask := 0
	for _, reasons := range card.all("clocks_event_reasons", "clocks_throttle_reasons") {
		events := reasons.Children
		for _, slowdown := range reasons.all("hw_slowdown") {
			events = append(events, slowdown.Children...)
		}
		for _, event := range events {
			for suffix, bit := range bits {
				if strings.HasSuffix(event.XMLName.Local, suffix) && strings.TrimSpace(event.Value) == "Active" {
					mask |= bit
				}
			}
		}
	}
	return float64(mask)
}

func uncorrectedErrors(card *node) float64 {
	const volatile = "ecc_errors/volatile/"
	count := card.number(volatile+"dram_uncorrectable", volatile+"double_bit/total")
	if count == absent {
		return absent
	}
	return count + max(card.number(volatile+"sram_uncorrectable"), 0)
}

func slices(label string, card *node) []command {
	devices := card.all("mig_devices/mig_device", "mig_device")
	if len(devices) == 0 {
		return nil
	}
	cut := command{"mig", label}
	var settings []command
	for slot, device := range devices {
		memory := device.all("fb_memory_usage", "shared_fb_memory_usage")
		if len(memory) == 0 {
			continue
		}
		cut = append(cut, whole(memory[0].number("total")))
		settings = append(settings, command{"set", label + ":" + strconv.Itoa(slot)}.
			with("sms", device.number("device_attributes/shared/multiprocessor_count")).
			with("unowned_mib", max(memory[0].number("used"), 0)))
	}
	return append([]command{cut}, settings...)
}

// processes lists the card's as the recording does, and leaves the rest of its used memory to nobody.
func processes(label string, card *node) (all []command) {
	if card.text("mig_mode/current_mig", "mig_mode/current") == "Enabled" {
		return nil
	}
	rest := card.number("fb_memory_usage/used")
	hidden := false
	for _, process := range card.all("processes/process_info", "processes/process_id") {
		mib := process.number("used_memory", "used_gpu_memory")
		hidden = hidden || mib == absent
		mib = max(mib, 0)
		rest -= mib
		all = append(all, command{"list", label, process.text("type"), whole(mib)})
	}
	return append(all, command{"set", label}.with("unowned_mib", max(rest, 0)).flag("hide_process_memory", hidden))
}
