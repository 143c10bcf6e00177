#include "walk/walk.h"

#include "base/pages.h"

#define CHUNK_SIZE (1024 * 1024)

typedef struct chunk {
    _Alignas(16) struct chunk *previous;
    size_t size, used;
} chunk;

static chunk *latest;

static void *map_or_fail(size_t size)
{
    void *pages = hp_pages_map(size);
    if (pages == NULL)
        hp_walk_fail(ENOMEM);
    return pages;
}

void *hp_scratch(size_t size)
{
    size = _Py_SIZE_ROUND_UP(size, 16);
    if (latest == NULL || size > latest->size - latest->used) {
        size_t chunk_size = Py_MAX(CHUNK_SIZE, size + sizeof(chunk));
        chunk *fresh = map_or_fail(chunk_size);
        *fresh = (chunk){latest, chunk_size, sizeof(chunk)};
        latest = fresh;
    }
    latest->used += size;
    return (char *)latest + latest->used - size;
}

/* Its capacity is the next power of two. */
void *hp_scratch_for_one_more(void *items, size_t count, size_t item_size)
{
    if (count == 0)
        return hp_scratch(item_size);
    return count & (count - 1) ? items : memcpy(hp_scratch(2 * count * item_size), items, count * item_size);
}

void hp_scratch_free_all(void)
{
    while (latest != NULL) {
        chunk *done = latest;
        latest = done->previous;
        hp_pages_unmap(done, done->size);
    }
}

static struct hp_map_entry *probe(const hp_map *map, uint64_t key)
{
    for (size_t i = (key * UINT64_C(0x9E3779B97F4A7C15)) >> 32;; i++) {
        struct hp_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (entry->key == key || entry->key == 0)
            return entry;
    }
}

uint64_t hp_map_get(const hp_map *map, uint64_t key)
{
    return map->count ? probe(map, key)->value : 0;
}

static void grow(hp_map *map)
{
    hp_map larger = {.capacity = map->capacity ? map->capacity * 2 : 256, .count = map->count};
    larger.entries = map_or_fail(larger.capacity * sizeof *larger.entries);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key != 0)
            *probe(&larger, map->entries[i].key) = map->entries[i];
    hp_map_free(map);
    *map = larger;
}

uint64_t *hp_map_slot(hp_map *map, uint64_t key)
{
    if (map->count >= map->capacity / 4 * 3)
        grow(map);
    struct hp_map_entry *entry = probe(map, key);
    map->count += entry->key == 0;
    entry->key = key;
    return &entry->value;
}

void hp_map_free(hp_map *map)
{
    hp_pages_unmap(map->entries, map->capacity * sizeof *map->entries);
    *map = (hp_map){0};
}
