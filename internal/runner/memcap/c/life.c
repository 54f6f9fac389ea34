#include "life.h"
#include <sys/mman.h>
#include <sys/shm.h>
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
	return shmctl((int)(life >> 32), IPC_STAT, &status) == 0 && status.shm_segsz == (uint32_t)life;
}
