// host PLUG-IN [deep]: loads a plug-in as Python does, outside the global scope, and runs its main.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments) {
	void *plug_in = dlopen(arguments[1], RTLD_NOW | (count > 2 ? RTLD_DEEPBIND : 0));
	if (!plug_in) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	int (*run)(void) = dlsym(plug_in, "main");
	return run();
}
