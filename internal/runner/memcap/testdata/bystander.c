// A program that has nothing to do with CUDA. It prints what it finds, which must be the same under the library.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

static int count_lines(const char *path, const char *with) {
	char line[4096];
	int count = 0;
	FILE *file = fopen(path, "r");
	while (fgets(line, sizeof line, file)) count += strstr(line, with) != NULL;
	fclose(file);
	return count;
}

static void look_up(void *handle, const char *name) {
	int found = dlsym(handle, name) != NULL;
	printf("%s: found %d, error %d\n", name, found, dlerror() != NULL);
}

int main(void) {
	printf("error %d\n", dlerror() != NULL);
	look_up(RTLD_DEFAULT, "puts");
	look_up(RTLD_NEXT, "puts");
	look_up(RTLD_DEFAULT, "cuNothing");
	look_up(RTLD_DEFAULT, "cuInit");
	printf("first free descriptor %d\n", open("/dev/null", O_RDONLY));
	printf("segments %d, drivers %d\n", count_lines("/proc/self/maps", "SYSV"), count_lines("/proc/self/maps", "libcuda"));
	printf("one thread %d\n", count_lines("/proc/self/status", "Threads:\t1\n"));
	return 0;
}
