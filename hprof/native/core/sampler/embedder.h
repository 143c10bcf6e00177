/* An embedder's heaps. Each has addresses of its own, so the sampler and dumps know its blocks by a key that
 * no pointer and no other heap has. hprof/dumpfile/heap_keys.py does the same. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stdint.h>

#define HP_HEAP_ADDRESS_BITS 50

static inline uint64_t hp_heap_key(uint16_t heap, uint64_t address)
{
    return UINT64_C(1) << 62 | (uint64_t)heap << (HP_HEAP_ADDRESS_BITS + 4) | address << 4;
}

static inline bool hp_is_heap_key(uint64_t key)
{
    return key >> 62 == 1;
}

static inline uint16_t hp_heap_of_key(uint64_t key)
{
    return (uint8_t)(key >> (HP_HEAP_ADDRESS_BITS + 4));
}

extern PyMethodDef hp_embedder_methods[];
