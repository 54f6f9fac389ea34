// `gpurig job` and `gpurig mps`: the processes that use the simulated GPUs.
#pragma once
#include "runtime.h"
#include <getopt.h>
#include <signal.h>
#include <sys/prctl.h>

static struct {
	double mem, delay, util, dram, work, grow_to, grow_at, graphics, exit;
	double util_rest, sm, occupancy, encoder, decoder, leak, burst, stall, loader, hold, speed, first;
	double cache, fraction, unseen;
	const char *play;
} asked = {.mem = 1024, .util = 20, .dram = 10, .work = 1, .util_rest = -1, .sm = 90, .occupancy = 40, .burst = 0.3, .speed = 1, .first = 1e18};

static int slots[MAX_GPUS], slot_count;
static struct heap heaps[MAX_GPUS];

static void parse_options(int argc, char **argv) {
	static const struct { const char *name; double *value; } names[] = {
		{"mem", &asked.mem}, {"delay", &asked.delay}, {"util", &asked.util}, {"dram", &asked.dram}, {"work", &asked.work},
		{"grow-to", &asked.grow_to}, {"grow-at", &asked.grow_at}, {"graphics", &asked.graphics}, {"exit", &asked.exit},
		{"util-rest", &asked.util_rest}, {"sm", &asked.sm}, {"occupancy", &asked.occupancy}, {"encoder", &asked.encoder},
		{"decoder", &asked.decoder}, {"leak", &asked.leak}, {"burst", &asked.burst}, {"stall", &asked.stall},
		{"loader", &asked.loader}, {"hold", &asked.hold}, {"speed", &asked.speed}, {"first", &asked.first}, {"play", NULL},
		{"pair-speed", &pair_speed}, {"cache", &asked.cache}, {"fraction", &asked.fraction}, {"unseen", &asked.unseen},
	};
	enum { COUNT = sizeof names / sizeof *names };
	struct option options[COUNT + 1] = {0};
	for (int i = 0; i < COUNT; i++) options[i] = (struct option){names[i].name, required_argument};
	for (int found, which; (found = getopt_long(argc, argv, "", options, &which)) != -1;) {
		if (found == '?') exit(2);
		if (names[which].value) *names[which].value = atof(optarg);
		else asked.play = optarg;
	}
	if (asked.speed <= 0) die(2, "gpurig: --speed must be above 0");
}

static double util_on(int nth) { return nth > 0 && asked.util_rest >= 0 ? asked.util_rest : asked.util; }

static void set_busy(int busy) {
	for (int i = 0; i < slot_count; i++) machine->contexts[slots[i]].util = busy ? util_on(i) : 0;
}

static void burn(double seconds) {
	for (int64_t until = now_us() + seconds * 1e6; now_us() < until;) continue;
}

// A data loader's worker.
static void start_loader(void) {
	pid_t parent = getpid();
	if (fork() != 0) return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent) burn(1);
	_exit(0);
}

static void run(double seconds, double mib) {
	double step = asked.stall > 0 ? asked.burst : asked.leak > 0 ? 0.05 : seconds;
	for (int64_t began = now_us(); seconds > 0; seconds -= step) {
		work(slots, slot_count, step < seconds ? step : seconds);
		for (int i = 0; asked.leak > 0 && i < slot_count; i++) take(&heaps[i], mib + asked.leak * (now_us() - began) / 1e6);
		if (asked.stall <= 0) continue;
		set_busy(0);
		if (asked.loader) usleep(asked.stall * 1e6);
		else burn(asked.stall);
		set_busy(1);
	}
}

static struct sample {
	double at, util, dram, mib;
} *samples;
static int sample_count;

// read_recording also makes the job begin as its first sample.
static void read_recording(void) {
	const char *header = "t_s,util_percent,memory_util_percent,memory_used_mib";
	FILE *file = fopen(asked.play, "r");
	char line[1024];
	if (!file) die(2, "gpurig: cannot open the file of --play");
	if (!fgets(line, sizeof line, file) || strncmp(line, header, strlen(header))) {
		fprintf(stderr, "gpurig: %s must begin with %s\n", asked.play, header);
		exit(2);
	}
	while (fgets(line, sizeof line, file)) {
		double cells[4];
		char *rest = line;
		int count = 0;
		while (rest && count < 4) cells[count++] = atof(strsep(&rest, ","));
		if (count < 4) continue;
		if (cells[0] >= asked.first) break;
		samples = reallocarray(samples, sample_count + 1, sizeof *samples);
		samples[sample_count++] = (struct sample){cells[0], cells[1], cells[2], cells[3]};
	}
	fclose(file);
	if (sample_count < 2) die(2, "gpurig: --play needs at least two samples");
	asked.mem = samples[0].mib;
	asked.util = samples[0].util;
}

// A sample lasts until the next, and the last as long as the one before it.
static void play(void) {
	double ahead = 0;
	for (int n = 0; n < sample_count; n++) {
		asked.util = samples[n].util;
		set_busy(1);
		for (int i = 0; i < slot_count; i++) {
			take(&heaps[i], samples[n].mib);
			machine->contexts[slots[i]].dram = samples[n].dram;
		}
		int next = n + 1 < sample_count ? n + 1 : n;
		ahead = work(slots, slot_count, (samples[next].at - samples[next - 1].at) / asked.speed - ahead);
	}
}

// A job's memory includes its context, so one that is ever smaller than a context gets a smaller one.
static int64_t context_mib(void) {
	int64_t mib = asked.mem < CONTEXT_MIB ? asked.mem : CONTEXT_MIB;
	if (asked.grow_to && asked.grow_to < mib) mib = asked.grow_to;
	for (int n = 0; n < sample_count; n++)
		if (samples[n].mib < mib) mib = samples[n].mib;
	return mib;
}

static void start_on(int device, int gpu) {
	struct heap *heap = &heaps[device];
	struct context description = {.pid = getpid(), .gpu = gpu, .mib = context_mib(), .util = util_on(device), .dram = asked.dram,
	                              .lists = asked.graphics ? GRAPHICS : COMPUTE,
	                              .sm = asked.sm, .occupancy = asked.occupancy, .encoder = asked.encoder, .decoder = asked.decoder};
	slots[device] = open_heap(heap, device, description, asked.mem);
	if (asked.unseen > 0) load_module(asked.unseen);
	if (asked.fraction > 0) {
		int64_t total = total_mib();
		asked.mem = (int64_t)(asked.fraction * total);
		printf("taking %.0f of %ld MiB\n", asked.mem, total);
	}
	heap->opening_mib = description.mib;
	take(heap, asked.mem);
	heap->opening_mib = 0;
	if (asked.cache > 0) heap->cache = allocate(heap, asked.cache);
	if (is_slice(gpu)) printf("running on GPU %d:%d\n", card_of(gpu), gpu - slice_of(card_of(gpu), 0));
	else printf("running on GPU %d\n", gpu);
}

static int job(int argc, char **argv) {
	parse_options(argc, argv);
	if (asked.play) read_recording();
	int gpus[MAX_GPUS];
	if (visible_gpus(gpus) == 0) die_without_device();
	if (asked.loader) start_loader();
	usleep(asked.delay * 1e6);
	slot_count = open_driver();
	for (int device = 0; device < slot_count; device++) start_on(device, gpus[device]);
	own_pid = getpid(); // which spares each tick a look at its own locks
	fflush(stdout);
	if (asked.play) {
		play();
	} else if (asked.grow_to) {
		run(asked.grow_at, asked.mem);
		for (int i = 0; i < slot_count; i++) take(&heaps[i], asked.grow_to);
		run(asked.work - asked.grow_at, asked.grow_to);
	} else {
		run(asked.work, asked.mem);
	}
	if (asked.hold > 0) {
		set_busy(0);
		nanosleep(&(struct timespec){asked.hold, (asked.hold - (long)asked.hold) * 1e9}, NULL);
	}
	__atomic_add_fetch(&machine->finished, 1, __ATOMIC_RELAXED);
	return asked.exit;
}

// An MPS server names itself as NVIDIA's does, and stays until it is ended.
static int mps(int gpu, char **argv) {
	char *name = "nvidia-cuda-mps-server";
	if (strcmp(argv[0], name)) {
		argv[0] = name;
		execv("/proc/self/exe", argv);
		die(1, "gpurig: cannot run itself");
	}
	prctl(PR_SET_NAME, name);
	machine->gpus[card_of(gpu)].exclusive = 1;
	int slot = open_context((struct context){.pid = getpid(), .gpu = gpu, .lists = COMPUTE, .mps_server = 1});
	if (slot < 0) die(1, "gpurig: the GPU is busy");
	if (!resize(slot, 26)) die_without(26, free_on(gpu));
	printf("serving GPU %d\n", gpu);
	fflush(stdout);
	return pause();
}
