// Finds the real dlsym and the real driver, and pairs its functions with their wrappers.
#include "driver.h"
#include "process.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

// Only glibc has it, and a program with another C library must still load.
#pragma weak dlvsym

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

bool has_glibc(void) {
	return dlvsym != NULL;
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
bool find_driver(void) {
	if (found) return true;
	void *library = dlopen(DRIVER_NAME, RTLD_LAZY | RTLD_NOLOAD);
	if (!library) {
		dlerror();
		return false;
	}
	read_driver(library);
	return true;
}

// Goes by the pointer, because only the driver knows which function a name and a version stand for.
void *wrap(void *function) {
	if (!function) return NULL;
#define WRAP(name, parameters) \
	if (function == (void *)driver.name) return (void *)name;
	WRAPPED_CALLS(WRAP)
	return function;
}

void *wrapper_named(const char *wanted) {
	if (!may_be_cuda(wanted)) return NULL;
#define MATCH(name, parameters) \
	if (strcmp(wanted, #name) == 0) return (void *)name;
	WRAPPED_CALLS(MATCH)
	return NULL;
}

bool is_backed(void *wrapper) {
#define BACKED(name, parameters) \
	if (wrapper == (void *)name) return driver.name != NULL;
	WRAPPED_CALLS(BACKED)
	return false;
}
