// Finds the real dlsym and the real driver.
#include "driver.h"
#include "process.h"
#include <dlfcn.h>
#include <stdatomic.h>

// Only glibc has it, and a program with another C library must still load.
#pragma weak dlvsym

#define DRIVER_NAME "libcuda.so.1"

struct driver driver;
static atomic_bool found;

static void *find_nothing(void *handle, const char *name) {
	(void)handle;
	(void)name;
	return NULL;
}

RUNS_BEFORE_SANITISERS dlsym_function *real_dlsym(void) {
	static dlsym_function *known;
	dlsym_function *function = __atomic_load_n(&known, __ATOMIC_RELAXED);
	if (function) return function;
	if (dlvsym) function = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
	if (!function) function = find_nothing;
	__atomic_store_n(&known, function, __ATOMIC_RELAXED);
	return function;
}

// The lookups come before the lock, because they take the loader's, and a library's constructor may call CUDA with that held.
static void read_driver(void *library) {
	dlsym_function *look_up = real_dlsym();
	struct driver functions;
#define LOOK_UP(name, parameters) functions.name = look_up(library, #name);
	WRAPPED_CALLS(LOOK_UP)
	OTHER_CALLS(LOOK_UP)
	dlerror();

	watch_forks();
	lock();
	if (!found) {
		driver = functions;
		found = true;
	}
	unlock();
}

// The handle is never closed, so the functions stay valid whatever the program unloads.
static bool open_driver(int flags) {
	void *library = dlopen(DRIVER_NAME, RTLD_LAZY | flags);
	if (!library) {
		dlerror();
		return false;
	}
	read_driver(library);
	return true;
}

bool find_driver(void) {
	return found || open_driver(RTLD_NOLOAD);
}

// A wrapper can take the place of a function in a library that is not the driver: one that stands in for it under
// another name, or one that would have loaded it at the first call.
bool load_driver(void) {
	if (find_driver()) return true;
	if (!real_dlsym()(RTLD_NEXT, "cuInit")) return open_driver(0);
	read_driver(RTLD_NEXT);
	return true;
}
