#include "walk/marks.h"

#include <string.h>

static size_t words_in_bitmap(const hp_marks *marks)
{
    return ((size_t)1 << HP_REGION_BITS >> marks->grain) / 64;
}

uint64_t *hp_marks_find_bitmap(hp_marks *marks, uintptr_t key)
{
    uint64_t *bitmap = (uint64_t *)hp_map_get(&marks->regions, key);
    if (bitmap == NULL) {
        bitmap = hp_scratch(words_in_bitmap(marks) * sizeof *bitmap);
        *hp_map_slot(&marks->regions, key) = (uintptr_t)bitmap;
    }
    marks->recent[key % HP_RECENT_REGIONS].key = key;
    marks->recent[key % HP_RECENT_REGIONS].bitmap = bitmap;
    return bitmap;
}

static bool drain_region(const hp_marks *marks, struct hp_map_entry region, void (*visit)(void *address))
{
    volatile uint64_t *bitmap = (uint64_t *)region.value;
    bool found = false;
    for (size_t word = 0; word < words_in_bitmap(marks); word++)
        for (uint64_t bits; (bits = bitmap[word]) != 0; found = true) {
            bitmap[word] = bits & (bits - 1);
            size_t bit = word * 64 + (size_t)__builtin_ctzll(bits);
            visit((void *)(((region.key - 1) << HP_REGION_BITS) + (bit << marks->grain)));
        }
    return found;
}

/* A visit may move the regions about, so only a round that finds nothing has seen them all. */
void hp_marks_drain(hp_marks *marks, void (*visit)(void *address))
{
    for (bool found = true; found;) {
        found = false;
        for (size_t i = 0; i < marks->regions.capacity; i++)
            if (marks->regions.entries[i].key != 0)
                found |= drain_region(marks, marks->regions.entries[i], visit);
    }
}

void hp_marks_free(hp_marks *marks)
{
    hp_map_free(&marks->regions);
    memset(marks->recent, 0, sizeof marks->recent);
}
