// glibc renames strtoull from time to time, and the library must load under every release.
#pragma once
#include <stdint.h>

// Gives the first character that is not a digit.
const char *read_number(const char *text, unsigned base, uint64_t *number);
