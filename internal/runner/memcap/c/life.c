#include "life.h"
#include "number.h"
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMALLEST_PAGE = 4096, TRIES = 10 };

static uint64_t try_to_begin(void) {
	// The size tells this segment from a later one with the same ID.
	uint32_t size = 1 + getpid() % SMALLEST_PAGE;
	int id = shmget(IPC_PRIVATE, size, 0600);
	if (id < 0) return 0;
	void *page = shmat(id, NULL, SHM_RDONLY);
	shmctl(id, IPC_RMID, NULL);
	if (page == (void *)-1) return 0;

	// Another thread may have forked just before the advice, and its child would keep the page.
	struct shmid_ds status;
	bool is_ours_alone = madvise(page, size, MADV_DONTFORK) == 0 && shmctl(id, IPC_STAT, &status) == 0 && status.shm_nattch == 1;
	if (is_ours_alone) return (uint64_t)id << 32 | size;
	shmdt(page);
	return 0;
}

uint64_t begin_life(void) {
	uint64_t life = 0;
	for (int i = 0; i < TRIES && !life; i++) life = try_to_begin();
	return life;
}

bool is_alive(uint64_t life) {
	struct shmid_ds status;
	if (shmctl((int)(life >> 32), IPC_STAT, &status) == 0) return status.shm_segsz == (uint32_t)life;
	// One that may not be looked at still exists.
	return errno != EINVAL && errno != EIDRM;
}

// The fields of /proc/PID/stat, counted from the name, and the kernel's PF_EXITING.
enum { STATE = 1, FLAGS = 7, THREADS = 18, EXITING = 0x4 };

static const char *field(const char *text, int number) {
	while (*text && number > 0) number -= *text++ == ' ';
	return text;
}

// Unlike open and read, system calls by number are not points at which a thread can be cancelled.
static void read_stat(int pid, char *line, size_t size) {
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/stat", pid);
	long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (file < 0) return;
	syscall(SYS_read, file, line, size);
	syscall(SYS_close, file);
}

bool is_dying(int pid) {
	char line[512] = "";
	read_stat(pid, line, sizeof line - 1);
	const char *name_end = strrchr(line, ')');
	if (!name_end) return false;
	uint64_t flags, threads;
	read_number(field(name_end, FLAGS), 10, &flags);
	read_number(field(name_end, THREADS), 10, &threads);
	char state = *field(name_end, STATE);
	bool is_dead = (state == 'Z' || state == 'X') && threads <= 1;
	return flags & EXITING && !is_dead;
}
