#include "sampler/blocks.h"

#include <string.h>

#include "sampler/ranges.h"

/* At the default interval this many samples stand for 2 TiB. Tracked blocks are bounded by the heap. */
#define MAX_SAMPLES (1 << 22)
#define FEWEST_BUCKETS 1024

_Atomic uint8_t hp_filter[1 << HP_FILTER_BITS];
hp_record_array hp_blocks;
hp_block_counts hp_live_blocks;

static hp_buckets buckets;

/* A bit for each unused record. They are handed out in order, so blocks that were made together have their
 * records together; with a free list, the records of any busy program are soon shuffled across the cache. */
static HP_ARRAY(uint64_t) unused;
static size_t cursor; /* in `unused` */

static hp_range_set mappings;

/* Neighbours in memory are neighbours here, so tracking misses the cache no more than the program. */
static inline uint32_t *bucket_of(uintptr_t address)
{
    return hp_bucket(&buckets, (address >> 4) + (address >> 12) + (address >> 20) + (address & 15) * 4099);
}

static inline uint32_t *link_to(uintptr_t address, uint32_t space)
{
    uint32_t *link = bucket_of(address);
    while (*link && !(hp_blocks.at[*link].address == address && hp_space_of(&hp_blocks.at[*link]) == space))
        link = &hp_blocks.at[*link].next;
    return link;
}

void hp_blocks_expect(uintptr_t address)
{
    if (buckets.size != 0)
        __builtin_prefetch(bucket_of(address));
}

/* `address` is the block's. To read it from a record that has just been copied would wait for the copy. */
static inline void link_block(hp_record *block, uintptr_t address)
{
    uint32_t *head = bucket_of(address);
    block->next = *head;
    *head = (uint32_t)(block - hp_blocks.at);
}

/* Tracked blocks stay out of the filter, which they would fill: their hooks don't ask it. */
static inline void count_block(const hp_record *block, int change)
{
    hp_live_blocks.all += (size_t)change;
    if (block->is_tracked) {
        hp_live_blocks.tracked += (size_t)change;
        return;
    }
    hp_live_blocks.needing_free_hook += (size_t)(block->needs_free_hook ? change : 0);
    if (block->origin == HP_FROM_PAGES) /* no free looks for it */
        return;
    if (block->origin == HP_FROM_MMAP && change < 0)
        hp_ranges_remove(&mappings, block->address, block->address + block->size);
    hp_filter_count(block->address, change);
}

const hp_record *hp_blocks_find(uintptr_t address, uint32_t space)
{
    uint32_t index = buckets.size ? *link_to(address, space) : 0;
    return index ? &hp_blocks.at[index] : NULL;
}

/* A bucket for each 16 bytes of a stretch of memory means no collisions in it. A large table can't afford
 * that. */
static size_t buckets_for(size_t blocks)
{
    size_t wanted =
        hp_is_tracking && blocks < (1 << 20) ? (blocks < (1 << 18) ? 16 * blocks : 1 << 22) : 2 * blocks;
    return wanted <= FEWEST_BUCKETS ? FEWEST_BUCKETS : (size_t)2 << (63 - __builtin_clzll(wanted - 1));
}

static bool add_unused_records(void)
{
    if (hp_blocks.count + 64 > UINT32_MAX || !hp_array_reserve(hp_blocks, 64) || !hp_array_reserve(unused, 1))
        return false;
    if (buckets.size < buckets_for(hp_blocks.count) &&
        hp_buckets_renew(&buckets, buckets_for(hp_blocks.count)))
        HP_EACH_BLOCK(block)
            link_block(block, block->address);
    if (buckets.size == 0)
        return false;
    cursor = unused.count++;
    unused.at[cursor] = cursor ? UINT64_MAX : UINT64_MAX << 1; /* record 0 ends a chain */
    memset(hp_blocks.at + hp_blocks.count, 0, 64 * sizeof(hp_record));
    hp_blocks.count += 64;
    return true;
}

/* It goes round again only if an eighth of the records are unused, so a record costs few steps. */
static __attribute__((noinline)) bool find_unused_record(void)
{
    for (;;) {
        for (; cursor < unused.count; cursor++)
            if (unused.at[cursor] != 0)
                return true;
        if (hp_live_blocks.all + 1 >= hp_blocks.count / 8 * 7)
            return add_unused_records();
        cursor = 0;
    }
}

bool hp_blocks_put(const hp_record *block)
{
    if (!block->is_tracked && hp_live_blocks.all - hp_live_blocks.tracked >= MAX_SAMPLES)
        return false;
    if ((cursor >= unused.count || unused.at[cursor] == 0) && !find_unused_record())
        return false;
    if (hp_unlikely(block->origin == HP_FROM_MMAP) &&
        !hp_ranges_add(&mappings, (hp_address_range){block->address, block->address + block->size, 0}))
        return false;
    hp_record *record = &hp_blocks.at[64 * cursor + (size_t)__builtin_ctzll(unused.at[cursor])];
    unused.at[cursor] &= unused.at[cursor] - 1;
    *record = *block;
    link_block(record, block->address);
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
    unused.at[index / 64] |= UINT64_C(1) << index % 64;
    count_block(taken, -1);
    return true;
}

uintptr_t hp_blocks_first_mapping(uintptr_t start, uintptr_t end)
{
    size_t index = hp_ranges_after(&mappings, start);
    return index < mappings.count && mappings.at[index].start < end ? mappings.at[index].start : 0;
}

void hp_blocks_shrink(void)
{
    size_t size = buckets_for(hp_live_blocks.all), kept = 1;
    if (hp_blocks.count < 8 * hp_live_blocks.all + 65536 || !hp_buckets_renew(&buckets, size))
        return;
    HP_EACH_BLOCK(block) {
        hp_blocks.at[kept] = *block;
        link_block(&hp_blocks.at[kept++], block->address);
    }
    cursor = kept / 64;
    unused.count = cursor + 1;
    memset(unused.at, 0, cursor * sizeof *unused.at);
    unused.at[cursor] = UINT64_MAX << kept % 64;
    size_t count = hp_blocks.count = 64 * unused.count;
    memset(hp_blocks.at + kept, 0, (count - kept) * sizeof(hp_record));
    hp_record *smaller =
        hp_pages_resize(hp_blocks.at, hp_blocks.capacity * sizeof *smaller, count * sizeof *smaller);
    if (smaller != NULL)
        hp_blocks = (hp_record_array){smaller, count, count};
}

void hp_blocks_clear(void)
{
    for (size_t slot = 0; slot < sizeof hp_filter; slot++)
        if (atomic_load_explicit(&hp_filter[slot], memory_order_relaxed) != 0)
            atomic_store_explicit(&hp_filter[slot], 0, memory_order_relaxed);
    hp_array_clear(hp_blocks);
    hp_array_clear(mappings);
    hp_buckets_clear(&buckets);
    hp_live_blocks = (hp_block_counts){0};
    hp_array_clear(unused);
    cursor = 0;
}
