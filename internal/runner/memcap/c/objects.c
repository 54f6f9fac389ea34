#include "objects.h"
#include "process.h"
#include <stdatomic.h>
#include <string.h>

enum { FORK_WAIT_MS = 1000 };

static atomic_int visits, forks;

// glibc relocates these entries in place, except in a dynamic section that is read-only.
static const void *address_in(const struct dl_phdr_info *place, const Elf64_Dyn *entry) {
	uintptr_t address = entry->d_un.d_ptr;
	return (const void *)(address < place->dlpi_addr ? place->dlpi_addr + address : address);
}

static struct object read_object(const struct dl_phdr_info *place) {
	struct object object = {.place = place};
	for (int i = 0; i < place->dlpi_phnum; i++) {
		if (place->dlpi_phdr[i].p_type == PT_DYNAMIC) object.dynamic = (const void *)(place->dlpi_addr + place->dlpi_phdr[i].p_vaddr);
	}
	for (const Elf64_Dyn *entry = object.dynamic; entry && entry->d_tag != DT_NULL; entry++) {
		switch (entry->d_tag) {
		case DT_SYMTAB: object.symbols = address_in(place, entry); break;
		case DT_STRTAB: object.names = address_in(place, entry); break;
		case DT_GNU_HASH: object.gnu_hash = address_in(place, entry); break;
		case DT_HASH: object.old_hash = address_in(place, entry); break;
		case DT_JMPREL: object.calls.entries = address_in(place, entry); break;
		case DT_PLTRELSZ: object.calls.count = entry->d_un.d_val / sizeof(Elf64_Rela); break;
		case DT_RELA: object.data.entries = address_in(place, entry); break;
		case DT_RELASZ: object.data.count = entry->d_un.d_val / sizeof(Elf64_Rela); break;
		}
	}
	return object;
}

struct visit {
	visitor *function;
	void *argument;
};

static int visit_one(struct dl_phdr_info *place, size_t size, void *argument) {
	(void)size;
	const struct visit *visit = argument;
	struct object object = read_object(place);
	if (!object.symbols || !object.names) return 0;
	return !visit->function(&object, visit->argument);
}

bool visit_objects(visitor *visit, void *argument) {
	visits++;
	bool may_visit = forks == 0;
	if (may_visit) dl_iterate_phdr(visit_one, &(struct visit){visit, argument});
	visits--;
	return may_visit;
}

// A child that was forked during a visit would find the loader's list locked for ever.
static void before_fork(void) {
	forks++;
	for (int waited = 0; visits > 0 && waited < FORK_WAIT_MS; waited++) sleep_ms(1);
}

static void in_parent(void) {
	forks--;
}

static void in_child(void) {
	forks = 0;
	visits = 0;
}

void keep_visits_from_forks(void) {
	at_fork(before_fork, in_parent, in_child);
}

static bool is_definition(const struct object *object, uint32_t index, const char *name) {
	const Elf64_Sym *symbol = &object->symbols[index];
	return symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0;
}

// The table is a header of four words, a filter, the buckets, and a word for each symbol whose low bit ends a chain.
static bool is_in_gnu_hash(const struct object *object, const char *name) {
	const uint32_t *header = object->gnu_hash;
	uint32_t bucket_count = header[0], first_symbol = header[1], filter_words = 2 * header[2];
	if (bucket_count == 0) return false;
	const uint32_t *buckets = header + 4 + filter_words;
	const uint32_t *chains = buckets + bucket_count;
	uint32_t hash = 5381;
	for (const char *letter = name; *letter; letter++) hash = 33 * hash + *letter;
	for (uint32_t index = buckets[hash % bucket_count]; index != 0; index++) {
		if (is_definition(object, index, name)) return true;
		if (chains[index - first_symbol] & 1) break;
	}
	return false;
}

bool defines(const struct object *object, const char *name) {
	if (object->gnu_hash) return is_in_gnu_hash(object, name);
	uint32_t symbol_count = object->old_hash ? object->old_hash[1] : 0;
	for (uint32_t index = 0; index < symbol_count; index++) {
		if (is_definition(object, index, name)) return true;
	}
	return false;
}

bool has_entry(const struct object *object, int64_t tag, const char *name) {
	for (const Elf64_Dyn *entry = object->dynamic; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == tag && strcmp(object->names + entry->d_un.d_val, name) == 0) return true;
	}
	return false;
}

const Elf64_Phdr *segment_at(const struct object *object, uint32_t type, const void *address) {
	uintptr_t offset = (uintptr_t)address - object->place->dlpi_addr;
	for (int i = 0; i < object->place->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->place->dlpi_phdr[i];
		if (segment->p_type == type && offset - segment->p_vaddr < segment->p_memsz) return segment;
	}
	return NULL;
}
