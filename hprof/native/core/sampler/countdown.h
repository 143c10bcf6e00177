/* Decides which requests are sampled, and when the guard is asked. Each thread counts bytes down to the
 * nearer of the two. Nothing here takes a lock, and all of it keeps errno. A hook reads:
 *
 *     if (hp_request_passes(size)) { block = real(size); if (!block) hp_request_failed(size); return block; }
 *     hp_decision decision = hp_decide_request(size);
 *     if (decision.refused) fail with ENOMEM;
 *     uint64_t outer = hp_nest(); block = real(size); hp_unnest(outer);
 *     if (!block) hp_request_failed(size); else if (decision.interval) hp_note_allocation(...);
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/self.h"
#include "sampler/callbacks.h"

/* Below HP_GUARD_STRIDE, except while nested. */
extern HP_THREAD_LOCAL uint64_t hp_countdown;

/* Counts a request. After false, call hp_decide_request with the same size before anything else. */
static inline bool hp_request_passes(size_t size)
{
#if defined(__x86_64__) && defined(__GCC_ASM_FLAG_OUTPUTS__) /* the compiler makes three instructions of it */
    bool is_due;
    __asm__("subq %2, %0" : "+m"(hp_countdown), "=@ccc"(is_due) : "r"(size));
    return hp_likely(!is_due);
#else
    return hp_likely(!__builtin_sub_overflow(hp_countdown, size, &hp_countdown));
#endif
}

typedef struct {
    uint32_t interval; /* what it was sampled at; 0 if it is not a sample */
    bool refused;      /* the guard says: fail this request */
} hp_decision;

/* Calls the guard when that is due, so hold no lock. hprof's own code is never sampled. */
hp_decision hp_decide_request(size_t size);

/* Asks the guard about address space that may never be touched. False makes the request fail. Hold no lock. */
bool hp_reservation_passes(size_t size);

bool hp_is_sampling(void);

/* Between these two, hooks further down (PyMem's own malloc, an allocator's own mmap) let every
 * request pass, so that no byte is counted twice. */
static inline uint64_t hp_nest(void)
{
    uint64_t outer = hp_countdown;
    hp_countdown = UINT64_MAX;
    return outer;
}

static inline void hp_unnest(uint64_t outer)
{
    hp_countdown = outer;
}

static inline bool hp_is_nested(void)
{
    return hp_countdown > HP_GUARD_STRIDE;
}

/* Tells the guard, unless a hook further up will. */
void hp_request_failed(size_t size);

/* Likewise, of a failure that its caller may well get around. */
void hp_memory_is_short(void);

/* 0 stops sampling. Other threads go on at the old interval until their next sample or guard check. */
void hp_countdown_set_interval(uint32_t interval);

/* Makes the calling thread's draws, and those of threads that start later, repeatable. */
void hp_countdown_seed(uint64_t seed);

/* Uniform in (0, 1], from the calling thread's generator. */
double hp_random_fraction(void);
