#include "links.h"
#include "driver.h"
#include "objects.h"
#include "process.h"
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRIES = 3 };

// Before the constructor, a sanitiser or an allocator that is still starting may be the one that calls dlsym.
static atomic_bool has_started;
// The loader's count of the objects that it has ever loaded, when all had last been seen to.
static _Atomic uint64_t loads_seen;

struct search {
	const char *name;
	const void *after;
	bool has_rival;
};

static bool look_for_rival(const struct object *object, void *argument) {
	struct search *search = argument;
	if (search->after) {
		if (segment_at(object, PT_LOAD, search->after)) search->after = NULL;
		return true;
	}
	search->has_rival = defines(object, search->name) && !has_entry(object, DT_SONAME, DRIVER_NAME);
	return !search->has_rival;
}

bool only_driver_defines(const char *name, const void *after) {
	struct search search = {.name = name, .after = after};
	return visit_objects(look_for_rival, &search) && !search.has_rival;
}

// The loader has made the whole pages of the RELRO segment read-only.
static bool is_protected(const struct object *object, uintptr_t page, uintptr_t page_size, void **slot) {
	const Elf64_Phdr *relro = segment_at(object, PT_GNU_RELRO, slot);
	return relro && page + page_size <= object->place->dlpi_addr + relro->p_vaddr + relro->p_memsz;
}

static void overwrite(const struct object *object, void **slot, void *wrapper) {
	uintptr_t page_size = getpagesize();
	uintptr_t page = (uintptr_t)slot & -page_size;
	bool was_protected = is_protected(object, page, page_size, slot);
	if (was_protected && mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) != 0) return;
	__atomic_store_n(slot, wrapper, __ATOMIC_RELEASE);
	if (was_protected) mprotect((void *)page, page_size, PROT_READ);
}

// Only a slot that leads to the driver is changed, or one that is not bound yet and can lead nowhere else.
static void redirect(const struct object *object, const Elf64_Rela *relocation, bool may_be_unbound) {
	const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(relocation->r_info)];
	const char *name = object->names + symbol->st_name;
	void *wrapper = symbol->st_shndx == SHN_UNDEF ? wrapper_named(name) : NULL;
	if (!wrapper || !is_backed(wrapper)) return;

	void **slot = (void **)(object->place->dlpi_addr + relocation->r_offset);
	const Elf64_Phdr *segment = segment_at(object, PT_LOAD, slot);
	if (!segment || !(segment->p_flags & PF_W) || (uintptr_t)slot % sizeof *slot != 0) return;
	void *target = __atomic_load_n(slot, __ATOMIC_RELAXED);
	if (target == wrapper) return;
	bool is_unbound = may_be_unbound && segment_at(object, PT_LOAD, target);
	if (is_unbound ? only_driver_defines(name, NULL) : wrap(target) == wrapper) overwrite(object, slot, wrapper);
}

struct survey {
	uint64_t loads;
	bool has_links;
};

static bool look_for_links(const struct object *object, void *argument) {
	struct survey *survey = argument;
	survey->loads = object->place->dlpi_adds;
	if (survey->loads == loads_seen) return false;
	survey->has_links = has_entry(object, DT_NEEDED, DRIVER_NAME);
	return !survey->has_links;
}

// It stops if more has been loaded since the survey, because another thread may still be relocating that.
static bool redirect_object(const struct object *object, void *argument) {
	struct survey *survey = argument;
	if (object->place->dlpi_adds != survey->loads) return false;
	survey->has_links = false;
	if (!has_entry(object, DT_NEEDED, DRIVER_NAME)) return true;
	for (size_t i = 0; i < object->calls.count; i++) redirect(object, &object->calls.entries[i], true);
	for (size_t i = 0; i < object->data.count; i++) redirect(object, &object->data.entries[i], false);
	return true;
}

// Another thread's dlopen holds the lock that dlsym takes until its objects are ready.
static void await_loader(void) {
	real_dlsym()(RTLD_DEFAULT, "dlopen");
}

static bool try_to_redirect(void) {
	struct survey survey = {0};
	if (!visit_objects(look_for_links, &survey)) return false;
	if (survey.has_links) {
		await_loader();
		if (find_driver()) visit_objects(redirect_object, &survey);
	}
	if (!survey.has_links) loads_seen = survey.loads;
	return !survey.has_links;
}

RUNS_BEFORE_SANITISERS void redirect_links(void) {
	if (!has_started) return;
	for (int i = 0; i < TRIES && !try_to_redirect(); i++) sleep_ms(1);
}

__attribute__((constructor)) static void start(void) {
	if (!has_glibc()) return;
	keep_visits_from_forks();
	has_started = true;
	redirect_links();
}
