// Package simulated is the demo's workstation: four GPUs and a few colleagues that exist only as arithmetic,
// and real processes that announce the use they pretend to make of them.
package simulated

import (
	"fmt"
	"math"
	"time"

	"cotenant/config"
	"cotenant/monitor"
)

const driverShare = 400 * config.MiB

type card struct {
	memory           config.Bytes
	arch             monitor.Text
	sms, clock       int
	idleWatts, watts float64
}

var cards = [...]card{
	{24 * config.GiB, "sm_89", 128, 2520, 21, 450},
	{24 * config.GiB, "sm_89", 128, 2520, 21, 450},
	{48 * config.GiB, "sm_89", 142, 2505, 26, 300},
	{80 * config.GiB, "sm_90", 114, 1755, 48, 350},
}

func uuid(index int) string { return fmt.Sprintf("GPU-de30%04d-0000-4000-8000-000000000000", index) }

// An outsider has never heard of cotenant. What it does depends on the clock alone, so that every source agrees.
type outsider struct {
	gpu                 int
	user, name, command monitor.Text
	age                 time.Duration
	memory              config.Bytes
	cpu, childCPU       float64
	graphics            bool
	util                func(seconds float64) float64
}

var outsiders = [...]outsider{
	{
		gpu: 0, user: "vision", name: "train_detector.py", command: "python train_detector.py --backbone r50 --batch 16",
		age: 192 * time.Minute, memory: 9700 * config.MiB, cpu: 64, childCPU: 120,
		util: func(t float64) float64 { return 48 + 9*math.Sin(t/7) + 5*jitter(t, 0) },
	},
	{
		gpu: 1, user: "guest", name: "ipykernel_launcher", command: "python -m ipykernel_launcher -f kernel-7f3a.json",
		age: 9 * time.Hour, memory: 18600 * config.MiB, util: func(float64) float64 { return 0 },
	},
	{
		gpu: 2, user: "speech", name: "finetune_asr.py", command: "python finetune_asr.py --num-workers 0",
		age: 47 * time.Minute, memory: 14200 * config.MiB, cpu: 99,
		// It waits for its data for two seconds in every four.
		util: func(t float64) float64 {
			if math.Mod(t, 4) < 2 {
				return 0
			}
			return 78 + 8*jitter(t, 2)
		},
	},
	{
		gpu: 3, user: "gdm", name: "Xorg", command: "/usr/lib/xorg/Xorg vt1", age: 12 * 24 * time.Hour,
		memory: 96 * config.MiB, graphics: true, util: func(float64) float64 { return 0 },
	},
}

// jitter is noise between -1 and 1 that changes every second.
func jitter(seconds float64, seed int) float64 {
	_, fraction := math.Modf(math.Abs(math.Sin(math.Floor(seconds)*12.9898+float64(seed)*78.233) * 43758.5453))
	return 2*fraction - 1
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()%(1000*86400)) / 1000 }

func (o outsider) process(nth int, epoch, now time.Time) monitor.Process {
	// No real process has a PID this high, so a signal meant for an outsider can reach nothing.
	const firstPID = 4200000
	return monitor.Process{
		PID: firstPID + 1117*nth + 311, Visible: true, UID: config.Known(61000 + nth), User: o.user, Name: o.name, Command: o.command,
		Started: config.Known(epoch.Add(-o.age)), Graphics: o.graphics,
		Memory: config.Known(o.memory), Util: config.Known(o.util(seconds(now))),
		CPU: config.Known(o.cpu), ChildCPU: config.Known(o.childCPU), RAM: config.Known(o.memory/3 + 60*config.MiB),
	}
}

// A workstation remembers what does not follow from the clock: heat and energy.
type workstation struct {
	epoch, last time.Time
	heat        [len(cards)]float64
	joules      [len(cards)]float64
}

// snapshot puts the outsiders and the given jobs, by GPU, on the cards.
func (w *workstation) snapshot(now time.Time, jobs map[int][]monitor.Process) monitor.Snapshot {
	s := monitor.Snapshot{System: monitor.System{Time: now, Hostname: "simulated", Driver: "simulated"}}
	var cpu float64
	var ram config.Bytes
	for index := range cards {
		var processes []monitor.Process
		for nth, o := range outsiders {
			if o.gpu == index {
				processes = append(processes, o.process(nth, w.epoch, now))
			}
		}
		processes = append(processes, jobs[index]...)
		for _, p := range processes {
			cpu = cpu + p.CPU.Value + p.ChildCPU.Value
			ram += p.RAM.Value
		}
		s.GPUs = append(s.GPUs, w.gpu(index, processes, now))
	}
	const cpus, ramTotal = 32, 256 * config.GiB
	s.Host = monitor.Host{
		CPUs: cpus, CPU: config.Known(min(100, math.Round(cpu/cpus+3+jitter(seconds(now), 9)))), IOWait: config.Known(0.0), Load: config.Known(cpu / 100),
		RAMTotal: config.Known(ramTotal), RAMAvailable: config.Known(max(0, ramTotal-ram-11*config.GiB)), SwapUsed: config.Known[config.Bytes](0),
	}
	w.last = now
	return s
}

func (w *workstation) gpu(index int, processes []monitor.Process, now time.Time) monitor.GPU {
	c := cards[index]
	var demand float64
	var used config.Bytes
	for _, p := range processes {
		demand += p.Util.Value
		used += p.Memory.Value
	}
	for i := range processes {
		processes[i].Util.Value = math.Round(processes[i].Util.Value * 100 / max(demand, 100))
	}
	util, used := min(demand, 100), min(used, c.memory-driverShare)
	watts := c.idleWatts + (c.watts-c.idleWatts)*util/100*(0.9+0.03*jitter(seconds(now), index+20))
	settled := 33 + float64(index) + 0.42*util
	if w.last.IsZero() {
		w.heat[index] = settled
	} else {
		elapsed := now.Sub(w.last).Seconds()
		w.heat[index] += (settled - w.heat[index]) * (1 - math.Exp(-elapsed/12))
		w.joules[index] += watts * elapsed
	}
	share := func(of float64) config.Maybe[float64] { return config.Known(math.Round(of * util)) }
	traffic := config.Bytes(util) * 24 * config.MiB
	clock := c.clock
	if len(processes) == 0 || util == 0 {
		clock = 210
	}
	return monitor.GPU{Processes: processes, Reading: monitor.Reading{
		Index: index, UUID: uuid(index), Name: "Simulated " + c.memory.String(), Arch: c.arch, SMs: config.Known(c.sms),
		ReadAt: now, Mode: monitor.Shared,
		MemoryTotal: config.Known(c.memory), MemoryReserved: config.Known(driverShare),
		MemoryUsed: config.Known(used), MemoryFree: config.Known(c.memory - driverShare - used),
		Util: share(1), MemoryUtil: share(0.5), SMActivity: share(0.86), Occupancy: share(0.42), Tensor: share(0.33), Bandwidth: share(0.45),
		Encoder: config.Known(0.0), Decoder: config.Known(0.0),
		Temperature: config.Known(math.Round(w.heat[index])), Fan: config.Known(math.Round(max(30, 1.4*w.heat[index]-35))),
		Power: config.Known(math.Round(watts)), PowerLimit: config.Known(c.watts), Energy: config.Known(w.joules[index]),
		SMClock: config.Known(clock), MaxSMClock: config.Known(c.clock), MemoryClock: config.Known(10001),
		ClockEvents: config.Known[monitor.ClockEvents](0), PCIeWidth: config.Known(16), MaxPCIeWidth: config.Known(16), WidestPCIeWidth: config.Known(16),
		PCIeReceived: config.Known(traffic), PCIeSent: config.Known(traffic / 8), ECCErrors: config.Known(0),
	}}
}
