/* Keeps one kind of cause from dumping in a loop. Each kind has a ration of its own, so that none can use up
 * another's. A ration fills again after a wait, which doubles each time from a minute up to an hour. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HP_RATION_STACKS 8

/* All zero is full. */
typedef struct {
    int spent;
    uint64_t wait_ns, refill_ns;
    uint64_t highest_rss;
    uint32_t stacks[HP_RATION_STACKS]; /* of the latest dumps since the refill */
} hp_ration;

/* Takes one of `size`, if one is left. */
bool hp_ration_take(hp_ration *ration, int size);

/* As hp_ration_take, but only once for each stack. A process that is much larger than at any earlier
 * dump has something new to tell, and always gets one. */
bool hp_ration_take_for(hp_ration *ration, int size, uint32_t stack, uint64_t rss);
