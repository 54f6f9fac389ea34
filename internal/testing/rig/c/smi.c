// A stand-in nvidia-smi that answers the hardware test's queries, always as --format=csv,noheader,nounits.
#include "machine.h"
#include <stdio.h>
#include <string.h>

static void print_field(int gpu, const char *field) {
	volatile struct gpu *card = &machine->gpus[gpu];
	struct load load = load_on(gpu);
	if (!strcmp(field, "name")) printf("%s", (char *)card->name);
	else if (!strcmp(field, "memory.total")) printf("%ld", card->total_mib);
	else if (!strcmp(field, "memory.used")) printf("%ld", load.mib);
	else if (!strcmp(field, "memory.free")) printf("%ld", card->total_mib - reserved_on(gpu) - load.mib);
	else if (!strcmp(field, "utilization.gpu")) printf("%ld", capped(load.util));
	else if (!strcmp(field, "temperature.gpu")) printf("%ld", card->temp_c);
	else if (!strcmp(field, "fan.speed")) printf("%ld", card->fan);
	else if (!strcmp(field, "power.draw")) printf("%.2f", power_mw(gpu) / 1000.0);
	else if (!strcmp(field, "enforced.power.limit")) printf("%.2f", card->limit_mw / 1000.0);
	else if (!strcmp(field, "clocks.sm")) printf("%ld", sm_clock_mhz(card));
	else if (!strcmp(field, "pcie.link.width.current")) printf("%ld", card->pcie_width);
	else printf("[N/A]");
}

int main(int argc, char **argv) {
	unsigned gpu;
	if (argc != 4 || !open_machine(O_RDONLY) || sscanf(argv[1], "--id=GPU-%8x", &gpu) != 1 || !exists(gpu -= UUID_BASE)) {
		fputs("usage: nvidia-smi --id=UUID --query-gpu=FIELD,...|--query-compute-apps=pid,used_memory --format=csv,noheader,nounits\n", stderr);
		return 2;
	}
	if (!strcmp(argv[2], "--query-compute-apps=pid,used_memory")) {
		for (int slot = 0; slot < MAX_CONTEXTS; slot++)
			if (runs_on(slot, gpu)) printf("%ld, %ld\n", machine->contexts[slot].pid, machine->contexts[slot].mib);
		return 0;
	}
	char *fields = argv[2];
	for (strsep(&fields, "="); fields; printf(fields ? ", " : "\n")) print_field(gpu, strsep(&fields, ","));
	return 0;
}
