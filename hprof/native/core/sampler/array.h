/* A growing array in hprof's own pages. Growing may move it, so keep indexes and not pointers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/pages.h"
#include "base/self.h"

#define HP_ARRAY(type)                                                                                       \
    struct {                                                                                                 \
        type *at;                                                                                            \
        size_t count, capacity;                                                                              \
    }

/* Makes room for `more` items. False when there is no memory. */
#define hp_array_reserve(array, more)                                                                        \
    (hp_likely((array).count + (more) <= (array).capacity) ||                                                \
     hp_array_grow((void **)&(array).at, &(array).capacity, (array).count + (more), sizeof *(array).at))

#define hp_array_clear(array)                                                                                \
    (hp_pages_unmap((array).at, (array).capacity * sizeof *(array).at), (array).at = NULL,                   \
     (array).count = (array).capacity = 0)

static inline bool hp_array_grow(void **items, size_t *capacity, size_t needed, size_t item_size)
{
    size_t larger = needed + needed / 2 + 1024;
    void *moved = hp_pages_resize(*items, *capacity * item_size, larger * item_size);
    if (moved == NULL)
        return false;
    *items = moved;
    *capacity = larger;
    return true;
}

/* The heads of a hash table's chains, which run through the items of an array. Item 0 ends a chain. */
typedef struct {
    uint32_t *heads;
    size_t size; /* 0 or a power of two */
} hp_buckets;

static inline uint32_t *hp_bucket(const hp_buckets *buckets, uint64_t hash)
{
    return &buckets->heads[hash & (buckets->size - 1)];
}

static inline void hp_buckets_clear(hp_buckets *buckets)
{
    hp_pages_unmap(buckets->heads, buckets->size * sizeof *buckets->heads);
    *buckets = (hp_buckets){0};
}

/* Replaces the chains by `size` empty ones. After false nothing has changed. */
static inline bool hp_buckets_renew(hp_buckets *buckets, size_t size)
{
    uint32_t *heads = hp_pages_map(size * sizeof *heads);
    if (heads == NULL)
        return false;
    hp_buckets_clear(buckets);
    *buckets = (hp_buckets){heads, size};
    return true;
}

static inline uint32_t hp_hash(uint64_t value)
{
    return (uint32_t)((value * UINT64_C(0x9E3779B97F4A7C15)) >> 32);
}
