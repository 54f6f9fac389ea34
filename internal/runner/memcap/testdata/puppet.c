// Makes the calls that its input names, one to a line, and prints a line for each.
//
//   dlsym driver|global|default|next NAME prints the address, and whether dlerror has a message
//   name ADDRESS                          prints the file and the symbol that are there
//   call ADDRESS ARGUMENT...              prints the result, and each output
//   fork                                  the child takes over until its input says exit
//   exec                                  starts afresh in the same process
//
// An argument is a number, & for an output, "TEXT for a string, or {A,B,C for a structure of 64-bit words.
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_ARGUMENTS = 6, MAX_WORDS = 16 };

typedef int function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static char *next_word(void) {
	return strtok(NULL, " \n");
}

static uint64_t next_number(void) {
	return strtoull(next_word(), NULL, 10);
}

static void look_up(void) {
	const char *where = next_word();
	void *handle = RTLD_DEFAULT;
	if (strcmp(where, "next") == 0) handle = RTLD_NEXT;
	if (strcmp(where, "driver") == 0) handle = dlopen("libcuda.so.1", RTLD_NOW);
	if (strcmp(where, "global") == 0) dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
	void *address = dlsym(handle, next_word());
	printf("%" PRIuPTR " %d\n", (uintptr_t)address, dlerror() != NULL);
}

static void name(void) {
	Dl_info info = {0};
	dladdr((void *)(uintptr_t)next_number(), &info);
	printf("%s %s\n", info.dli_fname ? basename(info.dli_fname) : "-", info.dli_sname ? info.dli_sname : "-");
}

static uint64_t argument(char *word, uint64_t *memory) {
	if (*word == '"') return (uintptr_t)(word + 1);
	if (*word != '&' && *word != '{') return strtoull(word, NULL, 10);
	for (int i = 0; *word == '{' || *word == ','; i++) memory[i] = strtoull(word + 1, &word, 10);
	return (uintptr_t)memory;
}

static void call(void) {
	function *target = (function *)(uintptr_t)next_number();
	uint64_t values[MAX_ARGUMENTS] = {0}, memory[MAX_ARGUMENTS][MAX_WORDS] = {0};
	char *words[MAX_ARGUMENTS];
	int count = 0;
	for (; count < MAX_ARGUMENTS && (words[count] = next_word()); count++) values[count] = argument(words[count], memory[count]);
	printf("%d", target(values[0], values[1], values[2], values[3], values[4], values[5]));
	for (int i = 0; i < count; i++) {
		if (*words[i] == '&') printf(" %" PRIu64, memory[i][0]);
	}
	puts("");
}

static void fork_and_wait(void) {
	int status = 0;
	pid_t child = fork();
	if (child != 0) waitpid(child, &status, 0);
	printf("%d\n", status);
}

int main(int count, char **arguments) {
	(void)count;
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	char line[1024];
	while (fgets(line, sizeof line, stdin)) {
		const char *command = strtok(line, " \n");
		if (strcmp(command, "dlsym") == 0) look_up();
		if (strcmp(command, "name") == 0) name();
		if (strcmp(command, "call") == 0) call();
		if (strcmp(command, "fork") == 0) fork_and_wait();
		if (strcmp(command, "exec") == 0) execv(arguments[0], arguments);
		if (strcmp(command, "exit") == 0) _exit(0);
	}
	return 0;
}
