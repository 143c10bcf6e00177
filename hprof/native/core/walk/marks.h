/* Sets of addresses, as sparse bitmaps: the walk may not write to the objects themselves. */
#pragma once

#include <stdbool.h>

#include "base/self.h"
#include "walk/scratch.h"

#define HP_REGION_BITS 22
#define HP_RECENT_REGIONS 256

/* One bit stands for 1 << grain addresses. All zero but `grain` is an empty set. */
typedef struct {
    int grain;
    hp_map regions; /* from a region's number plus one to its bitmap */
    struct {
        uintptr_t key;
        uint64_t *bitmap;
    } recent[HP_RECENT_REGIONS];
} hp_marks;

uint64_t *hp_marks_find_bitmap(hp_marks *marks, uintptr_t key);

/* True if the address was not marked before. `grain` repeats the set's, as a constant for the compiler. */
static inline bool hp_mark(hp_marks *marks, int grain, const void *address)
{
    uintptr_t key = ((uintptr_t)address >> HP_REGION_BITS) + 1;
    uint64_t *bitmap = marks->recent[key % HP_RECENT_REGIONS].bitmap;
    if (hp_unlikely(marks->recent[key % HP_RECENT_REGIONS].key != key))
        bitmap = hp_marks_find_bitmap(marks, key);
    size_t bit = ((uintptr_t)address & ((1 << HP_REGION_BITS) - 1)) >> grain;
    uint64_t mask = UINT64_C(1) << bit % 64;
    if (bitmap[bit / 64] & mask)
        return false;
    bitmap[bit / 64] |= mask;
    return true;
}

static inline bool hp_is_marked(const hp_marks *marks, const void *address)
{
    uintptr_t key = ((uintptr_t)address >> HP_REGION_BITS) + 1;
    const uint64_t *bitmap = marks->recent[key % HP_RECENT_REGIONS].bitmap;
    if (hp_unlikely(marks->recent[key % HP_RECENT_REGIONS].key != key))
        bitmap = (const uint64_t *)hp_map_get(&marks->regions, key);
    size_t bit = ((uintptr_t)address & ((1 << HP_REGION_BITS) - 1)) >> marks->grain;
    return bitmap != NULL && bitmap[bit / 64] >> bit % 64 & 1;
}

/* Unmarks each address and visits it, until none is left. `visit` may mark more. */
void hp_marks_drain(hp_marks *marks, void (*visit)(void *address));

void hp_marks_free(hp_marks *marks);
