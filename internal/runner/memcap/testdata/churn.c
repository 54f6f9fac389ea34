// churn PLUG-IN...: each thread loads and unloads a plug-in that is linked against the driver, while the program forks
// children that look a name up.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_THREADS = 8, LOADS = 300, FORKS = 100, HANG_SECONDS = 30 };

static void *driver;
static atomic_bool is_over;

static void *load_and_unload(void *path) {
	for (int i = 0; i < LOADS; i++) {
		void *plug_in = dlopen(path, RTLD_NOW);
		if (!plug_in || !dlsym(plug_in, "main")) exit(1);
		dlclose(plug_in);
	}
	return NULL;
}

static void *look_up(void *name) {
	while (!is_over) {
		if (!dlsym(driver, name)) exit(1);
	}
	return NULL;
}

static void fork_and_look_up(void) {
	if (fork() == 0) {
		alarm(HANG_SECONDS);
		_exit(dlsym(driver, "cuInit") == NULL);
	}
	int status;
	if (wait(&status) < 0 || status != 0) exit(2);
}

int main(int count, char **arguments) {
	driver = dlopen("libcuda.so.1", RTLD_NOW);
	pthread_t threads[MOST_THREADS];
	pthread_create(&threads[0], NULL, look_up, "cuInit");
	for (int i = 1; i < count; i++) pthread_create(&threads[i], NULL, load_and_unload, arguments[i]);
	for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
	// glibc itself does not bear a fork during a dlopen.
	for (int i = 0; i < FORKS; i++) fork_and_look_up();
	is_over = true;
	return pthread_join(threads[0], NULL);
}
