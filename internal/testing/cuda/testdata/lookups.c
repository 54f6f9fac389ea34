// Looks up each call that its arguments name in libcuda.so.1, by every route and for every version of CUDA, and prints where the answers point.
// It never starts CUDA, so it leaves a GPU alone.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { FIRST_VERSION = 2000, VERSION_STEP = 10, MOST_FLAGS = 2 };

static int (*get_address)(const char *, void **, int, uint64_t);
static int (*get_address_v2)(const char *, void **, int, uint64_t, int *);

// The fields are the question, the call's result, the answer's library, and its symbol or offset there.
static void print(const char *route, const char *name, int version, int flags, int result, void *function) {
	printf("%s(%s,%d,%d) %d ", route, name, version, flags, result);
	Dl_info place;
	if (!function || !dladdr(function, &place)) puts("none none");
	else if (place.dli_saddr == function) printf("%s %s\n", basename(place.dli_fname), place.dli_sname);
	else printf("%s +%tx\n", basename(place.dli_fname), (char *)function - (char *)place.dli_fbase);
}

// Only the versions at which the answer changes are printed.
static void ask_for_every_version(const char *name, int newest, int flags, int by_v2) {
	void *last = NULL;
	for (int version = FIRST_VERSION; version <= newest; version += VERSION_STEP) {
		void *function = NULL;
		int status;
		int result = by_v2 ? get_address_v2(name, &function, version, flags, &status) : get_address(name, &function, version, flags);
		if (version == FIRST_VERSION || function != last) print(by_v2 ? "cuGetProcAddress_v2" : "cuGetProcAddress", name, version, flags, result, function);
		last = function;
	}
}

int main(int argc, char **argv) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver) return fprintf(stderr, "%s\n", dlerror()), 1;
	int newest;
	int (*get_version)(int *) = dlsym(driver, "cuDriverGetVersion");
	get_address = dlsym(driver, "cuGetProcAddress");
	get_address_v2 = dlsym(driver, "cuGetProcAddress_v2");
	if (get_version(&newest)) return fputs("the driver does not tell its version\n", stderr), 1;
	for (int i = 1; i < argc; i++) {
		print("dlsym", argv[i], 0, 0, 0, dlsym(driver, argv[i]));
		if (strchr(argv[i], '_')) continue; // only dlsym takes a suffix
		for (int flags = 0; flags <= MOST_FLAGS; flags++) {
			ask_for_every_version(argv[i], newest, flags, 0);
			ask_for_every_version(argv[i], newest, flags, 1);
		}
	}
	return 0;
}
