// Puts the wrappers in place of the driver's functions when a program looks them up.
#include "driver.h"
#include "links.h"
#include <dlfcn.h>

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
	CUresult result = driver.cuGetProcAddress(name, function, version, flags);
	if (result == SUCCESS && function) *function = wrap(*function);
	return result;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
	CUresult result = driver.cuGetProcAddress_v2(name, function, version, flags, status);
	if (result == SUCCESS && function) *function = wrap(*function);
	return result;
}

// The program's own lookup comes last, so that dlerror tells of that one.
static void *look_up_wrapped(void *handle, const char *name) {
	bool has_driver = find_driver();
	void *function = real_dlsym()(handle, name);
	return has_driver ? wrap(function) : function;
}

static void *give_wrapper(void *handle, const char *name) {
	(void)handle;
	dlerror();
	return wrapper_named(name);
}

// Only the caller itself can make a lookup without a file. So the wrapper answers where nothing but the driver could.
static dlsym_function *choose_for_wrapped(void *handle, const char *name, const void *caller) {
	if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) return look_up_wrapped;
	bool is_drivers = find_driver() && is_backed(wrapper_named(name)) && only_driver_defines(name, handle == RTLD_NEXT ? caller : NULL);
	return is_drivers ? give_wrapper : real_dlsym();
}

// Tells the entry below which function serves this lookup. A program finds its way into a plug-in with one, so that is
// also the time to see to the plug-in's links.
__attribute__((used)) RUNS_BEFORE_SANITISERS dlsym_function *choose_dlsym(void *handle, const char *name, const void *caller) {
	if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) redirect_links();
	bool is_wrapped = name && may_be_cuda(name) && wrapper_named(name);
	return is_wrapped ? choose_for_wrapped(handle, name, caller) : real_dlsym();
}

// What dlsym finds depends on its caller, whom it knows by the return address. So the entry jumps, and leaves that as it is.
#if defined(__x86_64__)
#define CHOOSE_AND_JUMP \
	"endbr64\n" \
	"mov (%rsp), %rdx\n" \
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
	"mov x2, x30\n" \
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
