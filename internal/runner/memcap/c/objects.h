// The objects that the loader has loaded: the program and its shared libraries.
#pragma once
#include <link.h>
#include <stdbool.h>

struct table {
	const Elf64_Rela *entries;
	size_t count;
};

struct object {
	const struct dl_phdr_info *place;
	const Elf64_Dyn *dynamic;
	const Elf64_Sym *symbols;
	const char *names;
	const uint32_t *gnu_hash, *old_hash;
	struct table calls, data; // its relocations
};

// Visits the objects in the order of their loading, until the visitor gives false. None is unloaded meanwhile, so the
// visitor must not call the loader. It gives false, and visits none, while another thread forks.
typedef bool visitor(const struct object *object, void *argument);
bool visit_objects(visitor *visit, void *argument);
void keep_visits_from_forks(void);

bool defines(const struct object *object, const char *name);
// Tells whether an entry of its dynamic section, such as DT_NEEDED, has this name.
bool has_entry(const struct object *object, int64_t tag, const char *name);
// Gives NULL if no segment of this type holds the address.
const Elf64_Phdr *segment_at(const struct object *object, uint32_t type, const void *address);
