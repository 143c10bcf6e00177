/* Finds the object behind native memory that is several pointers away, as an image's pixels are.
 *
 * Like a conservative collector, this takes any word that holds the address of a malloc block for a pointer.
 * It goes breadth first from all objects at once, so a block is charged to the nearest. A block is known by
 * its sample or by glibc's header; under another allocator, the trail ends at the first that was not sampled. */
#include "walk/walk.h"

#include "base/sanitizers.h"
#include "os/spans.h"
#include "sampler/sampler.h"

#define QUEUE_LENGTH (1 << 17)
#define LONGEST_GAP 512 /* after so many words without a pointer, the rest of a block is taken for data */

typedef struct {
    const void *const *start, *owner;
} lead;

static struct {
    hp_spans memory; /* where blocks can be; empty while there is nothing to find */
    lead *queue;
    size_t added, taken;
    hp_marks seen;
} trail;

static bool may_hold_blocks(const hp_mapping *mapping)
{
    return mapping->is_writable && !mapping->is_shared && hp_mapping_is_anonymous(mapping);
}

void hp_pointers_begin(void)
{
    trail.seen.grain = HP_GRAIN;
    trail.queue = hp_scratch(QUEUE_LENGTH * sizeof *trail.queue);
    hp_list_spans(&trail.memory, false, may_hold_blocks);
}

void hp_pointers_end(void)
{
    hp_marks_free(&trail.seen);
    hp_spans_free(&trail.memory);
    memset(&trail, 0, sizeof trail);
}

/* 0 unless a block in use starts here. glibc keeps a chunk's size in the word before it, with 2 added if it is
 * a mapping of its own; otherwise the next chunk's size is odd while this one is in use. */
HP_READS_ANY_MEMORY
static size_t block_size(const void *start, const hp_span *within)
{
    hp_block block;
    uintptr_t address = (uintptr_t)start;
    if (hp_block_at(start, &block))
        return Py_MIN(block.size, within->end - address);
    if (address - within->start < 16)
        return 0;
    const size_t *words = start;
    size_t size = words[-1] & ~(size_t)7;
    if (size < 32 || size % 16 != 0 || size - 16 > within->end - address)
        return 0;
    if (words[-1] & 2)
        return (address - 16 + size) % 4096 == 0 && (address - 16 - words[-2]) % 4096 == 0 ? size - 16 : 0;
    if (size > within->end - address)
        return 0;
    size_t next = words[size / 8 - 1];
    return next & 1 && !(next & 10) && next >= 16 && next - 32 <= within->end - address - size ? size - 8 : 0;
}

/* Python's own memory is in the graph already. */
static bool is_object(const void *start)
{
    for (size_t offset = 0; offset <= 32; offset += 16)
        if (hp_is_marked(&hp_walk.reached, (const char *)start + offset))
            return true;
    return false;
}

/* False if `start` is not the address of a block. */
static bool add_lead(const void *start, const void *owner)
{
    const hp_span *within = (uintptr_t)start % 16 == 0 ? hp_span_at(&trail.memory, (uintptr_t)start) : NULL;
    if (within == NULL || block_size(start, within) == 0)
        return false;
    if (hp_mark(&trail.seen, HP_GRAIN, start) && hp_charge_block(start, owner) &&
        trail.added - trail.taken < QUEUE_LENGTH)
        trail.queue[trail.added++ % QUEUE_LENGTH] = (lead){start, owner};
    return true;
}

HP_READS_ANY_MEMORY
static void follow_leads(void *leave)
{
    while (trail.added - trail.taken > (size_t)leave) {
        lead next = trail.queue[trail.taken++ % QUEUE_LENGTH];
        size_t size = block_size(next.start, hp_span_at(&trail.memory, (uintptr_t)next.start));
        size_t words = size >= 40 && is_object(next.start) ? 0 : size / 8;
        for (size_t i = 0, gap = 0; i < words && gap < LONGEST_GAP; i++, hp_heartbeat++)
            gap = add_lead(next.start[i], next.owner) ? 0 : gap + 1;
    }
}

/* A fault costs the rest of one block. */
static void follow_until(size_t leave)
{
    while (!hp_attempt(follow_leads, (void *)leave) && hp_walk.writer->error == 0)
        continue;
}

static void add_first_lead(void *pointer)
{
    add_lead(pointer, hp_walk.row.address);
}

/* It may be a stale pointer or a number, so a fault is nothing against the object that holds it. */
void hp_note_pointer(const void *pointer)
{
    if (hp_span_at(&trail.memory, (uintptr_t)pointer) == NULL || hp_is_marked(&hp_walk.reached, pointer))
        return;
    if (trail.added - trail.taken >= QUEUE_LENGTH / 2)
        follow_until(QUEUE_LENGTH / 4);
    hp_attempt(add_first_lead, (void *)pointer);
}

void hp_follow_pointers(void)
{
    follow_until(0);
}
