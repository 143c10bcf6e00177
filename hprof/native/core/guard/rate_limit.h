/* Keeps one kind of cause from dumping in a loop. Each kind has a rate limit of its own, so that none can use up
 * another's. A rate limit allows some dumps, and as many again after a wait. Its owner keeps other threads out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HP_RATE_LIMIT_STACKS 8

typedef struct {
    uint64_t first_wait_ns, longest_wait_ns; /* the wait doubles each time, from one to the other */
    uint64_t growth_divisor, growth_bytes;   /* growth beyond size / divisor + bytes earns a dump at once */
    bool grows_from_peak;                    /* that size is the largest at any dump, rather than the latest */
} hp_rate_policy;

extern const hp_rate_policy hp_guard_rate_policy, hp_heap_rate_policy;

/* All zero has allowed nothing yet. */
typedef struct {
    int spent;
    uint64_t wait_ns, refill_ns;
    uint64_t size;                         /* what growth is measured from */
    uint32_t stacks[HP_RATE_LIMIT_STACKS]; /* of the latest dumps since the refill */
} hp_rate_limit;

/* Takes one of `count` dumps, if one is left. */
bool hp_rate_limit_take(hp_rate_limit *limit, const hp_rate_policy *policy, int count);

/* Likewise, but only once for each stack. Memory that has grown enough to `size` has something new to tell,
 * and always gets a dump. */
bool hp_rate_limit_take_for(hp_rate_limit *limit, const hp_rate_policy *policy, int count, uint32_t stack,
                            uint64_t size);
