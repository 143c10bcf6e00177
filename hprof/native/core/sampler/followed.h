/* The containers' tables that are followed from one size to the next, by address. They are no samples, and count
 * in no estimate. Each is in hp_filter, so its free is seen. The tables' lock guards all of it. */
#pragma once

#include "sampler/progress.h"
#include "sampler/sampler.h"

#define HP_GROWTHS_KEPT 6

/* A table was replaced by a larger one, or a deque took one more block. */
typedef struct {
    uint64_t time_ns;
    hp_stack_id stack;
    uint32_t entries; /* about how many the container had; 0 for a deque */
    uint8_t frames_that_ran;
    bool was_undone; /* the entry that caused it was deleted before the dict's next resize */
} hp_growth;

typedef struct {
    uintptr_t address;
    uint64_t size, changed_ns;
    uint16_t next;
    uint8_t count;
    uint8_t stalls; /* resizes of a dict since one last made it larger */
    bool has_cause; /* it is a dict's, and the entry that caused the last growth has the index `entries` */
    bool is_from_realloc; /* so it is no dict's or set's */
    hp_progress progress; /* at the last growth */
    hp_growth growths[HP_GROWTHS_KEPT]; /* oldest first */
} hp_followed;

hp_followed *hp_followed_at(uintptr_t address);

/* With no growths. It may take the place of a small or idle one. NULL if there is no memory. */
hp_followed *hp_follow(uintptr_t address, size_t size, uint64_t now_ns);

/* Like hp_follow, it replaces whatever is followed at `address`. */
void hp_followed_move(hp_followed *table, uintptr_t address);
void hp_unfollow(hp_followed *table);

void hp_followed_clear(void);

/* Leaves hp_filter alone and reads nothing, so the tables may be torn. */
void hp_followed_abandon(void);
