// A program that was built with AddressSanitizer refuses to start behind a preloaded library, unless it is told
// otherwise. ASAN_OPTIONS says so too, but a job's script may replace that variable.
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
	return "verify_asan_link_order=0";
}
