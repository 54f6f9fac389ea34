// A library to preload, which shifts the wall clock of one test's processes by the seconds in the file $CLOCK_SHIFT.
// Go does not ask libc for the time but the vDSO, so it is handed a copy of that in which one symbol leads here.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile int64_t *shift;

static int shifted_clock_gettime(clockid_t clock, struct timespec *now) {
	int result = syscall(SYS_clock_gettime, clock, now);
	if (clock == CLOCK_REALTIME) now->tv_sec += *shift;
	return result;
}

static char *redirect(char *vdso) {
	ElfW(Ehdr) *header = (void *)vdso;
	size_t size = header->e_shoff + header->e_shnum * sizeof(ElfW(Shdr));
	char *copy = memcpy(malloc(size), vdso, size);
	ElfW(Shdr) *sections = (void *)(copy + header->e_shoff);
	for (ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
		if (table->sh_type != SHT_DYNSYM) continue;
		char *names = copy + sections[table->sh_link].sh_offset, *start = copy + table->sh_offset;
		for (ElfW(Sym) *symbol = (void *)start; (char *)symbol < start + table->sh_size; symbol++) {
			char *target = strstr(names + symbol->st_name, "clock_gettime") ? (char *)shifted_clock_gettime : vdso + symbol->st_value;
			symbol->st_value = (uintptr_t)target - (uintptr_t)copy;
		}
	}
	return copy;
}

__attribute__((constructor)) static void install(int argc, char **argv, char **env) {
	int file = open(getenv("CLOCK_SHIFT"), O_RDONLY);
	shift = mmap(NULL, sizeof *shift, PROT_READ, MAP_SHARED, file, 0);
	close(file);
	while (*env) env++;
	for (ElfW(auxv_t) *entry = (void *)(env + 1); entry->a_type != AT_NULL; entry++)
		if (entry->a_type == AT_SYSINFO_EHDR) entry->a_un.a_val = (uintptr_t)redirect((char *)entry->a_un.a_val);
}
