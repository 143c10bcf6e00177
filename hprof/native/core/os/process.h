/* What Linux offers a process beyond POSIX. No malloc and no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* When this process began, in clock ticks since boot. False without /proc. */
bool hp_own_start_ticks(uint64_t *ticks);

/* False if /proc has no such process: a pid means nothing in another container. */
bool hp_process_age(uint64_t pid, uint64_t *age_ns);

/* Forks a child that runs `run` on the stack that ends at `stack_end`. No fork handler runs, no SIGCHLD comes,
 * and wait() does not see it. It starts with every signal but SIGSYS blocked. -1 if the kernel refuses. */
pid_t hp_fork_unseen(int (*run)(void *context), void *stack_end, void *context);

/* waitpid, for such a child. */
pid_t hp_wait_for_unseen(pid_t child, int *status, int flags);

/* The first is false if the kernel refuses, and a seccomp filter older than the call may kill for it. */
bool hp_close_all_at_once_but(int kept);
void hp_close_all_in_turn_but(int kept);

/* Makes this process the first that the kernel kills for memory. */
void hp_offer_to_oom_killer(void);

/* Reads this process's memory through the kernel, so that a bad address is an error and never a fault.
 * It is safe under a seccomp filter.
 * One thread at a time, which calls hp_end_reading_memory before it lets another, or a fork, go ahead. */
bool hp_read_memory(void *into, const void *address, size_t size);
void hp_end_reading_memory(void);

/* Likewise for a single read, on any thread at any time. */
bool hp_read_memory_once(void *into, const void *address, size_t size);
