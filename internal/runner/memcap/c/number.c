#include "number.h"

const char *read_number(const char *text, unsigned base, uint64_t *number) {
	for (*number = 0;; text++) {
		unsigned digit = base;
		if (*text >= '0' && *text <= '9') digit = *text - '0';
		if (*text >= 'a' && *text <= 'f') digit = *text - 'a' + 10;
		if (digit >= base) return text;
		*number = *number * base + digit;
	}
}
