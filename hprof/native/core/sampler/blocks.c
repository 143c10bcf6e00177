#include "sampler/blocks.h"

#include <string.h>

/* At the default interval this many samples stand for 2 TiB. Tracked blocks are bounded by the heap. */
#define MAX_SAMPLES (1 << 22)
#define FEWEST_BUCKETS 1024

_Atomic uint8_t hp_filter[1 << HP_FILTER_BITS];
hp_record_array hp_blocks;
hp_block_counts hp_live_blocks;

static hp_buckets buckets;
static uint32_t first_unused;

/* Sorted, and never overlapping. */
struct range {
    uintptr_t start, end;
};
static HP_ARRAY(struct range) mappings;

/* Neighbours in memory are neighbours here, so tracking misses the cache no more than the program. */
static inline uint32_t *bucket_of(uintptr_t address)
{
    return hp_bucket(&buckets, (address >> 4) + hp_hash(address >> 12) + (address & 15) * 257);
}

static inline uint32_t *link_to(uintptr_t address, uint32_t space)
{
    uint32_t *link = bucket_of(address);
    while (*link && !(hp_blocks.at[*link].address == address && hp_space_of(&hp_blocks.at[*link]) == space))
        link = &hp_blocks.at[*link].next;
    return link;
}

static inline void link_block(hp_record *block)
{
    uint32_t *head = bucket_of(block->address);
    block->next = *head;
    *head = (uint32_t)(block - hp_blocks.at);
}

/* The index of the first mapping that ends after `address`. */
static size_t mapping_after(uintptr_t address)
{
    size_t low = 0, high = mappings.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (mappings.at[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void list_mapping(const hp_record *block, int change)
{
    struct range *place = mappings.at + mapping_after(block->address), *end = mappings.at + mappings.count;
    if (change > 0) {
        memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
        *place = (struct range){block->address, block->address + block->size};
    } else {
        memmove(place, place + 1, (size_t)(end - place - 1) * sizeof *place);
    }
    mappings.count += (size_t)change;
}

/* Tracked blocks stay out of the filter, which they would fill: their hooks don't ask it.
 * A slot that has overflowed stays full. */
static inline void count_block(const hp_record *block, int change)
{
    hp_live_blocks.all += (size_t)change;
    if (block->is_tracked) {
        hp_live_blocks.tracked += (size_t)change;
        return;
    }
    hp_live_blocks.needing_free_hook += (size_t)(block->needs_free_hook ? change : 0);
    if (block->origin == HP_FROM_MMAP)
        list_mapping(block, change);
    _Atomic uint8_t *slot = &hp_filter[hp_filter_slot(block->address)];
    if (*slot != UINT8_MAX)
        atomic_store_explicit(slot, (uint8_t)(*slot + change), memory_order_relaxed);
}

const hp_record *hp_blocks_find(uintptr_t address, uint32_t space)
{
    uint32_t index = buckets.size ? *link_to(address, space) : 0;
    return index ? &hp_blocks.at[index] : NULL;
}

static bool add_unused_record(void)
{
    if (hp_blocks.count >= UINT32_MAX || !hp_array_reserve(hp_blocks, 2))
        return false;
    if (2 * hp_blocks.count >= buckets.size &&
        hp_buckets_renew(&buckets, buckets.size ? 2 * buckets.size : FEWEST_BUCKETS))
        HP_EACH_BLOCK(block)
            link_block(block);
    if (buckets.size == 0)
        return false;
    first_unused = hp_blocks.count ? (uint32_t)hp_blocks.count : 1;
    hp_blocks.count = first_unused + 1;
    hp_blocks.at[first_unused].next = 0;
    return true;
}

bool hp_blocks_put(const hp_record *block)
{
    if (!block->is_tracked && (hp_live_blocks.all - hp_live_blocks.tracked >= MAX_SAMPLES ||
                               (block->origin == HP_FROM_MMAP && !hp_array_reserve(mappings, 1))))
        return false;
    if (first_unused == 0 && !add_unused_record())
        return false;
    hp_record *record = &hp_blocks.at[first_unused];
    first_unused = record->next;
    *record = *block;
    link_block(record);
    count_block(block, 1);
    return true;
}

bool hp_blocks_take(uintptr_t address, uint32_t space, hp_record *taken)
{
    if (buckets.size == 0)
        return false;
    uint32_t *link = link_to(address, space), index = *link;
    if (index == 0)
        return false;
    hp_record *record = &hp_blocks.at[index];
    *taken = *record;
    *link = record->next;
    record->id = 0;
    record->next = first_unused;
    first_unused = index;
    count_block(taken, -1);
    return true;
}

uintptr_t hp_blocks_first_mapping(uintptr_t start, uintptr_t end)
{
    size_t index = mapping_after(start);
    return index < mappings.count && mappings.at[index].start < end ? mappings.at[index].start : 0;
}

void hp_blocks_shrink(void)
{
    size_t size = FEWEST_BUCKETS, kept = 1;
    while (size <= 2 * hp_live_blocks.all)
        size *= 2;
    if (hp_blocks.count < 8 * hp_live_blocks.all + 65536 || !hp_buckets_renew(&buckets, size))
        return;
    HP_EACH_BLOCK(block) {
        hp_blocks.at[kept] = *block;
        link_block(&hp_blocks.at[kept++]);
    }
    hp_blocks.count = kept;
    first_unused = 0;
    hp_record *smaller = hp_pages_resize(hp_blocks.at, hp_blocks.capacity * sizeof *smaller, kept * sizeof *smaller);
    if (smaller != NULL)
        hp_blocks = (hp_record_array){smaller, kept, kept};
}

void hp_blocks_clear(void)
{
    for (size_t slot = 0; hp_blocks.count && slot < sizeof hp_filter; slot++)
        atomic_store_explicit(&hp_filter[slot], 0, memory_order_relaxed);
    hp_array_clear(hp_blocks);
    hp_array_clear(mappings);
    hp_buckets_clear(&buckets);
    hp_live_blocks = (hp_block_counts){0};
    first_unused = 0;
}
