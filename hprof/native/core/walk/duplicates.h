/* Finds strings and bytes that are copies of one another, at a few instructions for each.
 *
 * Some are sampled, in proportion to their size. Every later one is checked against the samples, and the first that
 * is equal becomes a sample's twin. Of n equal objects all but the last have a twin, so the samples with one stand
 * for the bytes that sharing would save. Hashes only speed up the search: none is written, and neither the choice
 * of samples nor their order depends on one. All the memory is static, so counting can't make a dump fail. */
#pragma once

#include "walk/walk.h"

#define HP_FILTER_BITS 16
#define HP_FIRST_INTERVAL (8 * 1024) /* bytes for each sample, until there are too many */
#define HP_LONGEST_HASHED 256 /* of a longer value, only some parts are hashed */

extern struct hp_duplicates {
    int64_t countdown;                   /* bytes until the next sample */
    uint8_t filter[1 << HP_FILTER_BITS]; /* how many samples with this fingerprint wait for a twin */
} hp_duplicates;

static inline uint64_t hp_word_at(const char *place)
{
    uint64_t word;
    memcpy(&word, place, sizeof word);
    return word;
}

/* `data` follows an object's header, and `size` is not 0. Only what lies near that header is read: up to 128 bytes
 * at the start, and the end unless that is a page away. Names and URLs may differ anywhere, and values with one
 * fingerprint cost ten times as much. */
static inline size_t hp_fingerprint(const char *data, size_t size)
{
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
    uint64_t mixed;
    if (size <= 8)
        mixed = hp_word_at(data + size - 8) >> (64 - 8 * size);
    else if (size <= 16)
        mixed = hp_word_at(data) * 9 + hp_word_at(data + size - 8);
    else {
        pair sum = *(const pair *)(data + (size <= 4096 ? size - 16 : 128));
        for (const char *next = data, *end = data + Py_MIN(size - 16, 128); next < end; next += 16)
            sum += sum + *(const pair *)next;
        mixed = sum[0] * 9 + sum[1] + size;
    }
    return (mixed ^ mixed >> 29) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - HP_FILTER_BITS);
}

/* duplicates.c */
void hp_duplicates_begin(void);
void hp_compare_with_samples(PyObject *object, const char *data, size_t size);
uint64_t hp_hash_of_value(const char *data, size_t size);
void hp_write_duplicates(void);
uint64_t hp_most_bytes_of_duplicates(void);
bool hp_open_if_room(hp_table *table, const char *name, const hp_column *columns, int count);

/* For the exact str or bytes that is being described. */
static inline void hp_count_value(PyObject *object, const char *data, size_t size)
{
    if (size != 0 &&
        hp_unlikely((hp_duplicates.countdown -= (int64_t)hp_walk.row.size) < 0 || hp_walk.row.size >= HP_FIRST_INTERVAL ||
                    hp_duplicates.filter[hp_fingerprint(data, size)] != 0))
        hp_compare_with_samples(object, data, size);
}

/* Any fixed sequence would do that keeps out of step with the program's data. */
static inline uint32_t hp_next_random(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 32);
}
