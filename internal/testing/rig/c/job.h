// `gpurig job` and `gpurig mps`: the processes that use the simulated GPUs.
#pragma once
#include "contexts.h"
#include <getopt.h>
#include <signal.h>
#include <sys/prctl.h>

static void die(int status, const char *message) {
	fprintf(stderr, "%s\n", message);
	exit(status);
}

static struct {
	double mem, delay, util, dram, work, grow_to, grow_at, graphics, exit;
	double util_rest, sm, occupancy, encoder, decoder, leak, burst, stall, loader, hold, speed, first;
	const char *play;
} asked = {.mem = 1024, .util = 20, .dram = 10, .work = 1, .util_rest = -1, .sm = 90, .occupancy = 40, .burst = 0.3, .speed = 1, .first = 1e18};

static int slots[MAX_GPUS], slot_count;

static void parse_options(int argc, char **argv) {
	static const struct { const char *name; double *value; } names[] = {
		{"mem", &asked.mem}, {"delay", &asked.delay}, {"util", &asked.util}, {"dram", &asked.dram}, {"work", &asked.work},
		{"grow-to", &asked.grow_to}, {"grow-at", &asked.grow_at}, {"graphics", &asked.graphics}, {"exit", &asked.exit},
		{"util-rest", &asked.util_rest}, {"sm", &asked.sm}, {"occupancy", &asked.occupancy}, {"encoder", &asked.encoder},
		{"decoder", &asked.decoder}, {"leak", &asked.leak}, {"burst", &asked.burst}, {"stall", &asked.stall},
		{"loader", &asked.loader}, {"hold", &asked.hold}, {"speed", &asked.speed}, {"first", &asked.first}, {"play", NULL},
		{"pair-speed", &pair_speed},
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

static void take(int slot, int64_t mib) {
	if (resize(slot, mib)) return;
	volatile struct context *context = &machine->contexts[slot];
	fprintf(stderr, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate %ld.00 MiB. %ld.00 MiB is free.\n",
	        mib - context->mib, free_on(context->gpu));
	exit(1);
}

static double util_on(int nth) { return nth > 0 && asked.util_rest >= 0 ? asked.util_rest : asked.util; }

static void set_busy(int busy) {
	for (int i = 0; i < slot_count; i++) machine->contexts[slots[i]].util = busy ? util_on(i) : 0;
}

static void burn(double seconds) {
	for (int64_t until = now_us() + seconds * 1e6; now_us() < until;) continue;
}

// A data loader's worker. It closes the machine's file, whose locks must end with the job.
static void start_loader(void) {
	pid_t parent = getpid();
	if (fork() != 0) return;
	munmap((void *)machine, sizeof *machine);
	close(machine_fd);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent) burn(1);
	_exit(0);
}

static void run(double seconds, double mib) {
	double step = asked.stall > 0 ? asked.burst : asked.leak > 0 ? 0.05 : seconds;
	for (int64_t began = now_us(); seconds > 0; seconds -= step) {
		work(slots, slot_count, step < seconds ? step : seconds);
		for (int i = 0; asked.leak > 0 && i < slot_count; i++) take(slots[i], mib + asked.leak * (now_us() - began) / 1e6);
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
			take(slots[i], samples[n].mib);
			machine->contexts[slots[i]].dram = samples[n].dram;
		}
		int next = n + 1 < sample_count ? n + 1 : n;
		ahead = work(slots, slot_count, (samples[next].at - samples[next - 1].at) / asked.speed - ahead);
	}
}

static int job(int argc, char **argv) {
	parse_options(argc, argv);
	if (asked.play) read_recording();
	int gpus[MAX_GPUS];
	slot_count = visible_gpus(gpus);
	if (slot_count == 0) die(1, "CUDA error: no CUDA-capable device is detected");
	if (asked.loader) start_loader();
	usleep(asked.delay * 1e6);
	for (int i = 0; i < slot_count; i++) {
		slots[i] = open_context((struct context){.pid = getpid(), .gpu = gpus[i], .util = util_on(i), .dram = asked.dram,
		                                         .lists = asked.graphics ? GRAPHICS : COMPUTE,
		                                         .sm = asked.sm, .occupancy = asked.occupancy, .encoder = asked.encoder, .decoder = asked.decoder});
		if (slots[i] < 0) die(1, "CUDA error: CUDA-capable device(s) is/are busy or unavailable");
		take(slots[i], asked.mem);
		if (is_slice(gpus[i])) printf("running on GPU %d:%d\n", card_of(gpus[i]), gpus[i] - slice_of(card_of(gpus[i]), 0));
		else printf("running on GPU %d\n", gpus[i]);
	}
	fflush(stdout);
	if (asked.play) {
		play();
	} else if (asked.grow_to) {
		run(asked.grow_at, asked.mem);
		for (int i = 0; i < slot_count; i++) take(slots[i], asked.grow_to);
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
	take(slot, 26);
	printf("serving GPU %d\n", gpu);
	fflush(stdout);
	return pause();
}
