/* Counts the heaps of a free-threaded interpreter. */
#include "compat/mimalloc.h"

#include "spaces/measurement.h"
#include "walk/recover.h"

static void count(const hp_run *run, int64_t interpreter, uintptr_t start, uintptr_t end, uint64_t used, uint64_t blocks)
{
    hp_space *space = hp_interpreter_space(interpreter, "mimalloc");
    uint64_t resident = hp_resident_between(run, start, end), resident_free = resident - Py_MIN(resident, used);
    space->knows_use = space->knows_blocks = true;
    space->size += end - start;
    space->resident += resident;
    space->used += used;
    space->available += end - start - used;
    space->blocks += blocks;
    space->resident_free += resident_free;
    if (blocks > 0) /* it goes back as a whole, as an arena of pymalloc's does */
        hp_note_pool(start, end, (uint32_t)(start >> 16), used, resident_free);
}

/* Between the slabs lies what mimalloc has not used yet, or has not given back yet. */
uintptr_t hp_claim_segment(const hp_run *run, uintptr_t page)
{
    size_t size = hp_segment_at(page, UINTPTR_MAX - page);
    if (size == 0)
        return 0;
    uintptr_t at = page, end = Py_MIN(page + size, run->end);
    for (hp_python_slab slab = {0}; hp_next_slab(page, &slab) && slab.end <= end; at = slab.end, hp_heartbeat++) {
        int64_t interpreter = hp_interpreter_of_slab(&slab);
        if (at < slab.start)
            count(run, interpreter, at, slab.start, 0, 0);
        count(run, interpreter, slab.start, slab.end, slab.used * slab.block_bytes, slab.used);
    }
    if (at < end)
        count(run, 0, at, end, 0, 0);
    return end;
}
