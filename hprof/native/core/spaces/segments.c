/* Counts the heaps of a free-threaded interpreter. */
#include "compat/mimalloc.h"

#include "spaces/measurement.h"
#include "walk/recover.h"

#define MOST_ARENAS 128 /* as in mimalloc */

/* All that any measurement has come across, since an arena stays for good. */
static hp_span arenas[HP_IS_FREE_THREADED ? MOST_ARENAS : 1];
static size_t arena_count;

static void note_arena(hp_span found)
{
    size_t i = 0;
    while (i < arena_count && arenas[i].start != found.start)
        i++;
    if (found.end == 0 || i == Py_ARRAY_LENGTH(arenas))
        return;
    arenas[i] = (hp_span){found.start, Py_MAX(found.end, arenas[i].end)};
    arena_count = Py_MAX(arena_count, i + 1);
}

/* What mimalloc has not used yet, or has not given back yet. */
static void count_spare(const hp_run *run, uintptr_t start, uintptr_t end)
{
    if (start < end)
        hp_count_blocks(run, hp_space_named("python", "mimalloc's spare memory"), start, end, 0, 0);
}

uintptr_t hp_claim_segment(const hp_run *run, uintptr_t page)
{
    note_arena(hp_arena_of_segment(page, run->end - page));
    size_t size = hp_segment_at(page, UINTPTR_MAX - page);
    if (size == 0)
        return 0;
    uintptr_t at = page, end = Py_MIN(page + size, run->end);
    for (hp_python_slab slab = {0}; hp_next_slab(page, &slab) && slab.end <= end; at = slab.end, hp_heartbeat++) {
        hp_space *space = hp_interpreter_space(hp_interpreter_of_slab(&slab), "mimalloc");
        count_spare(run, at, slab.start);
        uint64_t used = slab.used * slab.block_bytes;
        uint64_t resident_free = hp_count_blocks(run, space, slab.start, slab.end, used, slab.used);
        if (slab.used > 0) /* it goes back as a whole, as an arena of pymalloc's does */
            hp_note_pool(slab.start, slab.end, (uint32_t)(slab.start >> 16), used, resident_free);
    }
    count_spare(run, at, end);
    return end;
}

uintptr_t hp_claim_spare_memory(const hp_run *run, uintptr_t start, uintptr_t *end)
{
    uintptr_t first = *end, last = *end;
    for (const hp_span *each = arenas; each < arenas + arena_count; each++)
        if (each->start < first && each->end > start)
            first = Py_MAX(each->start, start), last = Py_MIN(each->end, *end);
    count_spare(run, first, last);
    *end = first;
    return last;
}
