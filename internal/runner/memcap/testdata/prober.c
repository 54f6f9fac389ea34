// Prints whether it has been linked with a driver, which it tells by a weak reference.
#include <stdio.h>

__attribute__((weak)) int cuMemAlloc_v2(void *address, size_t bytes);

int main(void) {
	puts(cuMemAlloc_v2 ? "a driver" : "no driver");
	return 0;
}
