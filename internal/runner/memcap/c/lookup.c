// Puts the wrappers in place of the driver's functions when a program looks them up.
#include "driver.h"
#include <dlfcn.h>
#include <string.h>

// Goes by the pointer, because only the driver knows which function a name and a version stand for.
static void *wrap(void *function) {
	if (!function) return NULL;
#define WRAP(name, parameters) \
	if (function == (void *)driver.name) return (void *)name;
	WRAPPED_CALLS(WRAP)
	return function;
}

static void *wrapper_named(const char *wanted) {
#define MATCH(name, parameters) \
	if (strcmp(wanted, #name) == 0) return (void *)name;
	WRAPPED_CALLS(MATCH)
	return NULL;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
	REQUIRE(cuGetProcAddress);
	CUresult result = driver.cuGetProcAddress(name, function, version, flags);
	if (result == SUCCESS && function) *function = wrap(*function);
	return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
	REQUIRE(cuGetProcAddress_v2);
	CUresult result = driver.cuGetProcAddress_v2(name, function, version, flags, status);
	if (result == SUCCESS && function) *function = wrap(*function);
	return result;
}

static bool is_backed(void *wrapper) {
#define BACKED(name, parameters) \
	if (wrapper == (void *)name) return driver.name != NULL;
	WRAPPED_CALLS(BACKED)
	return false;
}

// The program's own lookup comes last, so that dlerror tells of that one.
static void *look_up_wrapped(void *handle, const char *name) {
	bool has_driver = find_driver();
	void *function = real_dlsym()(handle, name);
	if (function != wrapper_named(name)) return has_driver ? wrap(function) : function;
	if (has_driver && is_backed(function)) return function;
	// A program that asks whether there is a driver, or a newer one, must not be told so by our wrapper.
	return real_dlsym()(RTLD_NEXT, name);
}

// Tells the entry below which function serves this lookup.
__attribute__((used)) RUNS_BEFORE_SANITISERS dlsym_function *choose_dlsym(void *handle, const char *name) {
	bool may_be_cuda = handle != RTLD_NEXT && name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
	if (may_be_cuda && wrapper_named(name)) return look_up_wrapped;
	return real_dlsym();
}

// What dlsym finds depends on its caller, whom it knows by the return address. So the entry jumps, and leaves that as it is.
#if defined(__x86_64__)
#define CHOOSE_AND_JUMP \
	"endbr64\n" \
	"sub $24, %rsp\n" \
	".cfi_adjust_cfa_offset 24\n" \
	"mov %rdi, (%rsp)\n" \
	"mov %rsi, 8(%rsp)\n" \
	"call choose_dlsym\n" \
	"mov (%rsp), %rdi\n" \
	"mov 8(%rsp), %rsi\n" \
	"add $24, %rsp\n" \
	".cfi_adjust_cfa_offset -24\n" \
	"jmp *%rax\n"
#else
#define CHOOSE_AND_JUMP \
	"hint 34\n" /* bti c, for assemblers that lack the name */ \
	"stp x29, x30, [sp, -32]!\n" \
	".cfi_adjust_cfa_offset 32\n" \
	".cfi_rel_offset x30, 8\n" \
	"stp x0, x1, [sp, 16]\n" \
	"bl choose_dlsym\n" \
	"mov x16, x0\n" \
	"ldp x0, x1, [sp, 16]\n" \
	"ldp x29, x30, [sp], 32\n" \
	".cfi_restore x30\n" \
	".cfi_adjust_cfa_offset -32\n" \
	"br x16\n"
#endif

// dlsym is defined only under glibc's versions, with no default. Programs with another C library then keep their own.
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".globl dlsym_entry_first, dlsym_entry_2_34\n"
        ".type dlsym_entry_first, %function\n"
        ".type dlsym_entry_2_34, %function\n"
        "dlsym_entry_first:\n"
        "dlsym_entry_2_34:\n"
        ".cfi_startproc\n" CHOOSE_AND_JUMP ".cfi_endproc\n"
        ".size dlsym_entry_first, . - dlsym_entry_first\n"
        ".size dlsym_entry_2_34, . - dlsym_entry_2_34\n"
        ".symver dlsym_entry_first, dlsym@" FIRST_GLIBC "\n"
        ".symver dlsym_entry_2_34, dlsym@GLIBC_2.34\n"
        ".popsection\n");
