/* The live sampled and tracked blocks, by address. The tables' lock guards all of it. */
#pragma once

#include "sampler/allocations.h"
#include "sampler/array.h"

/* Addresses are unique within a space: an embedder's heap by its number, 0, or one of these. */
#define HP_MAPPING_SPACE 0x10000
#define HP_PIECE_SPACE 0x10001

/* A record whose id is 0 is unused. */
typedef HP_ARRAY(hp_record) hp_record_array;
extern hp_record_array hp_blocks;

typedef struct {
    size_t all, tracked, needing_free_hook;
} hp_block_counts;
extern hp_block_counts hp_live_blocks;

/* By index, since putting a block may move them all. `break` does not end it. */
#define HP_EACH_BLOCK(block)                                                                                 \
    for (size_t block##_index = 0; block##_index < hp_blocks.count; block##_index++)                         \
        for (hp_record *block = &hp_blocks.at[block##_index]; block != NULL && block->id != 0; block = NULL)

static inline uint32_t hp_space_of(const hp_record *block)
{
    return block->origin == HP_FROM_MMAP ? HP_MAPPING_SPACE : block->origin == HP_FROM_PAGES ? HP_PIECE_SPACE : block->heap;
}

static inline bool hp_is_native(const hp_record *block)
{
    return block->origin == HP_FROM_MALLOC || block->origin == HP_FROM_MMAP || block->origin == HP_FROM_PAGES;
}

/* Valid until the next change. */
const hp_record *hp_blocks_find(uintptr_t address, uint32_t space);

/* A hint that a block will be put there. */
void hp_blocks_expect(uintptr_t address);

/* No block may be at its address yet. False when there is no room. */
bool hp_blocks_put(const hp_record *block);

/* Takes a block out and copies it, if there is one. No other block moves. */
bool hp_blocks_take(uintptr_t address, uint32_t space, hp_record *taken);

/* The start of the lowest mapping that overlaps the range, or 0. */
uintptr_t hp_blocks_first_mapping(uintptr_t start, uintptr_t end);

/* Gives memory back if most records are unused. */
void hp_blocks_shrink(void);

void hp_blocks_clear(void);
