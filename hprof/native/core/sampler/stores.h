/* Finds the lines that store into containers: such a line is the one that makes the container's table grow.
 * The hooks know a table only by the size of the request. The walk tells later whose table it was, if anyone's.
 * Like the calls of allocations.h, these keep errno and call neither malloc nor Python. */
#pragma once

#include "compat/stores.h"

#include "sampler/hooks.h"

/* For a block from malloc or calloc. The table of a set, or of a SimpleQueue, is a power of two. */
static inline bool hp_may_be_new_table(int domain, size_t size)
{
    if (domain == PYMEM_DOMAIN_RAW || size <= HP_SMALL_BLOCK)
        return false;
    if (domain == PYMEM_DOMAIN_MEM && (size == HP_DEQUE_BLOCK_BYTES || (size & (size - 1)) == 0))
        return true;
    if (domain == PYMEM_DOMAIN_MEM && size >= 1024 && hp_is_size_of_list_from_malloc(size))
        return true;
    return domain == HP_DICT_TABLE_DOMAIN && size % 8 == 0 && hp_is_dict_table_size(size);
}

/* For a block from realloc. A list grows by an eighth, so it is met in the first quarter of every octave. */
static inline bool hp_may_be_list_table(int domain, size_t size)
{
    return domain == PYMEM_DOMAIN_MEM && size >= 1024 && size % 32 == 0 &&
           (size >= 32 * 1024 || size >> (hp_octave(size) - 2) == 4);
}

/* After the allocation, with the GIL. They return `block`. */
void *hp_note_new_table(void *block, size_t size);
void *hp_note_list_table(void *block, size_t size);

/* Before the free of a block that is in hp_filter. */
void hp_table_is_freed(void *block);

/* Before the realloc of a block that is in hp_filter. After true, call the second, with a `block` of NULL if it failed. */
bool hp_table_resize_begin(void *old);
void hp_table_resize_end(void *old, void *block, size_t size);
