// Leads calls by name, from objects that are linked against the driver, to the wrappers.
//
// The library exports none of the driver's names. They would take the place of whatever else has them: the variables
// of a program's own loader of CUDA, MPI's hooks, or a stub.
#pragma once
#include <stdbool.h>

// Sees to the objects that have been loaded since the last call.
void redirect_links(void);

// Tells whether no object but the driver has this name: of those loaded after the one at an address, or with NULL of all.
bool only_driver_defines(const char *name, const void *after);
