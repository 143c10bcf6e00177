/* Reads glibc's malloc heaps. mallinfo would take locks that a snapshot's child can't, and it does not
 * say which free memory is resident. Chunks in the per-thread caches and fast bins count as used. */
#include "base/sanitizers.h"
#include "spaces/census.h"
#include "walk/recover.h"

#define HEAP_ALIGNMENT ((uintptr_t)64 << 20)
#define LONGEST_PREAMBLE 4096 /* a heap's own header, and its arena's */
enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAGS = 7, SMALLEST_CHUNK = 32 };

typedef struct {
    size_t previous_size, size;
} chunk;

typedef struct {
    uintptr_t arena, previous;
    size_t size, writable_size;
} heap_header;

typedef struct {
    uint64_t used, blocks, resident_free;
} usage;

/* False unless chunks lead from `at` exactly to `end`. The last is the free top, or a fence. */
HP_READS_ANY_MEMORY
static bool follow_chunks(const hp_run *run, uintptr_t at, uintptr_t end, usage *found)
{
    *found = (usage){0};
    for (uintptr_t previous = 0;; hp_heartbeat++) {
        size_t word = ((const chunk *)at)->size, size = word & ~(size_t)FLAGS;
        bool is_fence = size < SMALLEST_CHUNK && end - at <= 2 * SMALLEST_CHUNK && previous != 0;
        if (!is_fence && (size < SMALLEST_CHUNK || size % 16 || size > end - at || word & IS_MAPPED))
            return false;
        if (previous != 0 && word & PREVIOUS_IN_USE)
            found->used += at - previous, found->blocks++;
        else if (previous != 0)
            found->resident_free += hp_resident_between(run, previous, at);
        if (is_fence || end - (at + size) < sizeof(chunk)) {
            found->resident_free += hp_resident_between(run, at, end);
            return true;
        }
        __builtin_prefetch((const char *)at + 12 * size); /* neighbours often have the same size */
        previous = at;
        at += size;
    }
}

HP_READS_ANY_MEMORY
static void count_heap(const hp_run *run, const char *name, uintptr_t start, uintptr_t end, uintptr_t first)
{
    usage found;
    bool is_read = false;
    for (uintptr_t at = first; !is_read && at < start + LONGEST_PREAMBLE && at + SMALLEST_CHUNK <= end; at += 16)
        is_read = ((const chunk *)at)->size & PREVIOUS_IN_USE && follow_chunks(run, at, end, &found);
    /* Someone else moved the break, or a thread was in the middle of a change. */
    hp_space *space = hp_space_named("malloc", is_read ? name : "unreadable heaps");
    space->size += end - start;
    space->resident += hp_resident_between(run, start, end);
    if (!is_read)
        return;
    space->knows_use = space->knows_blocks = true;
    space->used += found.used;
    space->available += end - start - found.used;
    space->blocks += found.blocks;
    space->resident_free += found.resident_free;
}

void hp_claim_main_heap(const hp_run *run, uintptr_t start, uintptr_t end)
{
    count_heap(run, "main heap", start, end, start);
}

HP_READS_ANY_MEMORY
uintptr_t hp_claim_malloc(const hp_run *run, uintptr_t page)
{
    size_t page_size = (size_t)1 << run->page_shift, room = run->end - page;
    const heap_header *heap = (const heap_header *)page;
    if (page % HEAP_ALIGNMENT == 0 && heap->arena % HEAP_ALIGNMENT < 256 && heap->arena != 0 &&
        heap->previous % HEAP_ALIGNMENT == 0 && heap->size >= page_size && heap->size % page_size == 0 &&
        heap->size <= heap->writable_size && heap->writable_size <= room) {
        count_heap(run, "thread heaps", page, page + heap->size, page + sizeof *heap);
        return page + heap->size;
    }
    const chunk *block = (const chunk *)page;
    size_t size = block->size - IS_MAPPED;
    if (block->previous_size != 0 || size % page_size != 0 || size == 0 || size > room)
        return 0;
    hp_space *space = hp_space_named("malloc", "large blocks");
    space->knows_use = space->knows_blocks = true;
    space->size += size;
    space->used += size;
    space->blocks++;
    space->resident += hp_resident_between(run, page, page + size);
    return page + size;
}
