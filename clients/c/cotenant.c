#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "cotenant.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_WRONG_USAGE = 2, EXIT_TIMED_OUT = 124 };

// Starts the holder with link as its input and output. Its own session keeps the terminal's Ctrl-C from it.
static int start_holder(pid_t *holder, const char **argv, int link) {
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	int error = posix_spawn_file_actions_init(&files);
	if (error) return error;
	if (!(error = posix_spawnattr_init(&attributes))) {
		if (!(error = posix_spawn_file_actions_adddup2(&files, link, STDIN_FILENO)) &&
		    !(error = posix_spawn_file_actions_adddup2(&files, link, STDOUT_FILENO)) &&
		    !(error = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID)))
			error = posix_spawnp(holder, argv[0], &files, &attributes, (char **)argv, environ);
		posix_spawnattr_destroy(&attributes);
	}
	posix_spawn_file_actions_destroy(&files);
	return error;
}

static int read_line(int fd, char *line, size_t size) {
	for (size_t length = 0; length < size;) {
		ssize_t count = read(fd, line + length, 1);
		if (count < 0 && errno == EINTR) continue;
		if (count <= 0) break;
		if (line[length] == '\n') {
			line[length] = '\0';
			return 1;
		}
		length++;
	}
	line[0] = '\0';
	return 0;
}

// Unlike close, shutdown ends the holder's input even if a forked child has a copy of the link.
static int end_holder(cotenant_claim *claim) {
	int status = 0;
	shutdown(claim->link, SHUT_RDWR);
	close(claim->link);
	while (waitpid(claim->holder, &status, 0) < 0 && errno == EINTR) continue;
	claim->holder = 0;
	return status;
}

cotenant_status cotenant_reserve(cotenant_claim *claim, size_t bytes, const char *on, double timeout_seconds) {
	char memory[40], pid[40], timeout[48];
	const char *argv[9] = {"cotenant", "reserve", "--visible", memory, pid};
	int argc = 5, ends[2];
	snprintf(memory, sizeof memory, "--mem=%zuB", bytes);
	snprintf(pid, sizeof pid, "--pid=%ld", (long)getpid());
	if (timeout_seconds >= 0 && timeout_seconds < 1e9) {
		// Whole milliseconds, because %f follows the locale.
		snprintf(timeout, sizeof timeout, "--timeout=%lldms", (long long)(timeout_seconds * 1000));
		argv[argc++] = timeout;
	}
	if (on) {
		argv[argc++] = "--on";
		argv[argc++] = on;
	}

	memset(claim, 0, sizeof *claim);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
		perror("cotenant: socketpair");
		return COTENANT_FAILED;
	}
	int error = start_holder(&claim->holder, argv, ends[1]);
	close(ends[1]);
	if (error) {
		fprintf(stderr, "cannot run cotenant, which must be on the PATH: %s\n", strerror(error));
		close(ends[0]);
		claim->holder = 0;
		return COTENANT_FAILED;
	}
	claim->link = ends[0];
	if (read_line(claim->link, claim->uuid, sizeof claim->uuid) && read_line(claim->link, claim->visible, sizeof claim->visible))
		return COTENANT_OK;
	int status = end_holder(claim);
	if (!WIFEXITED(status)) return COTENANT_FAILED;
	if (WEXITSTATUS(status) == EXIT_WRONG_USAGE)
		fputs("If --visible is unknown, the cotenant on the PATH is older than this C client: upgrade it\n", stderr);
	return WEXITSTATUS(status) == EXIT_TIMED_OUT ? COTENANT_TIMED_OUT : COTENANT_FAILED;
}

void cotenant_release(cotenant_claim *claim) {
	if (claim->holder > 0) end_holder(claim);
}
