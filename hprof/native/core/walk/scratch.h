/* The walk's own memory. When the kernel refuses some, the dump fails with ENOMEM. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zeroed, aligned to 16 bytes, and kept until hp_scratch_free_all. Does not return on failure. */
void *hp_scratch(size_t size);

/* An array that only this function has sized, with room for one item after its `count`. It may have moved. */
void *hp_scratch_for_one_more(void *items, size_t count, size_t item_size);

void hp_scratch_free_all(void);

/* From nonzero keys to numbers. All zero is an empty map. */
typedef struct {
    struct hp_map_entry {
        uint64_t key, value;
    } *entries;
    size_t capacity, count;
} hp_map;

/* 0 for a key that is not there. */
uint64_t hp_map_get(const hp_map *map, uint64_t key);

/* The key's value, which is 0 at first. Valid until the next call. */
uint64_t *hp_map_slot(hp_map *map, uint64_t key);

void hp_map_free(hp_map *map);
