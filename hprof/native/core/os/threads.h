/* This process's threads, by the ids that the kernel gives them. No malloc and no lock. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define HP_NEVER UINT64_MAX

/* The caller's. */
pid_t hp_kernel_thread_id(void);

/* False if there is no such thread. Signal 0 only asks that. */
bool hp_signal_thread(pid_t id, int number);

/* The name that `ps` and `top` show for the caller. */
void hp_set_thread_name(const char *name);

/* 0 if there is no such thread. */
uint64_t hp_thread_cpu_ns(pid_t id);

/* Both are false if /proc can't tell. Asleep means in a wait that a signal would cut short. */
bool hp_thread_is_runnable(pid_t id);
bool hp_thread_is_asleep(pid_t id);

/* Visits none if /proc can't be read. */
void hp_each_thread(void (*visit)(pid_t id, void *context), void *context);

/* Sleeps if `word` is `expected`, until it is woken or the monotonic `deadline`, which may be HP_NEVER.
 * It may return early. These two are safe in signal handlers, but change errno. */
void hp_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);
void hp_futex_wake(_Atomic uint32_t *word, int most_threads);

/* Sleeps without being a cancellation point. */
void hp_nap(long nanoseconds);
