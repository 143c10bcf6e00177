/* A native thread that can be ended and started again any number of times, unseen by the program:
 * no signal is delivered to it, and it uses no descriptor. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/self.h"
#include "os/threads.h"

#define HP_MAX_RETIRED 8

typedef struct {
    /* Does what is due, and returns the monotonic time at which more is, or HP_NEVER. */
    uint64_t (*work)(void);
    void (*begin)(void), (*end)(void); /* if set, the first and the last that each thread does */
    const char *name;
    size_t stack_bytes, tight_stack_bytes; /* the second is for life under an rlimit */

    pthread_mutex_t lock; /* guards changes to the next three; never held across `work` */
    bool wanted;
    int pauses;
    atomic_bool alive; /* the thread will look at `wanted` and `pauses` once more */

    _Atomic pid_t id;           /* of the latest thread, which may have ended */
    _Atomic uint32_t is_woken;  /* a futex */
    _Atomic pid_t retired[HP_MAX_RETIRED]; /* threads that were replaced, and may still be at work */
} hp_thread;

/* Starts the thread, or asks it to end once `work` returns. 0, or an errno if it could not be started. */
int hp_thread_want(hp_thread *thread, bool wanted);

/* Ends the thread until each pause has been resumed. */
void hp_thread_pause(hp_thread *thread);
void hp_thread_resume(hp_thread *thread);

/* Waits, without the GIL, until the kernel no longer counts a thread that was asked to end.
 * False at the monotonic `deadline`, if it was wanted again meanwhile, or if it is the caller. */
bool hp_thread_await_end(hp_thread *thread, uint64_t deadline);

/* Starts a successor to a thread that is slow to return from `work`. The old one ends when it does. */
void hp_thread_replace(hp_thread *thread);

/* Whether a replaced thread is still there. Forgets those that have ended, whose ids the kernel may reuse. */
bool hp_thread_has_retired(hp_thread *thread);

/* False on a thread that was replaced, or whose work forked this process. */
bool hp_thread_is_caller(const hp_thread *thread);

/* Has `work` called soon. Safe in hooks and signal handlers, and keeps errno. */
void hp_thread_wake(hp_thread *thread);

/* In a forked child, where the thread does not exist. It stays wanted, but is not started. */
void hp_thread_forget(hp_thread *thread, int pauses);

/* Under a limit on address space, keeps the caller's first malloc from reserving an arena. */
void hp_thread_spare_address_space(void);

/* Whether the caller's signal mask comes from hprof: it is one of our threads, or was started from one. */
extern HP_THREAD_LOCAL bool hp_has_own_signal_mask;

/* Whether one of our threads has been started in this process. */
bool hp_threads_are_in(pid_t process);

/* Whether `test` holds for the kernel's id of any of our threads, with those that were replaced. No lock. */
bool hp_any_own_thread(bool (*test)(pid_t id, void *context), void *context);

/* The two threads. */
extern hp_thread hp_pump, hp_watcher;
