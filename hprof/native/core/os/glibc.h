/* glibc's malloc heaps and thread descriptors, as they lie in memory. The readers take no lock: they are given
 * memory that may hold anything, and say whether that makes sense. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/sanitizers.h"

#define HP_CHUNK_ALIGNMENT 16
#define HP_SMALLEST_CHUNK 32
#define HP_FREE_CHUNK_HEADER 48       /* its sizes, and its links to other free chunks */
#define HP_THREAD_HEAP_ALIGNMENT ((uintptr_t)64 << 20)
#define HP_LONGEST_HEAP_PREAMBLE 4096 /* a heap's own header, and its arena's */

enum { HP_PREVIOUS_CHUNK_IN_USE = 1, HP_CHUNK_IS_MAPPED = 2, HP_CHUNK_FLAGS = 7 };

typedef struct {
    size_t previous_size, size;
} hp_chunk_header;

typedef struct {
    size_t size;
    bool follows_used; /* chunks in the per-thread caches and fast bins count as used */
    bool is_last;      /* the free top of its heap, or a fence */
} hp_chunk;

/* False unless `at` can be a chunk of a heap that ends at `end`. */
HP_READS_ANY_MEMORY
static inline bool hp_read_chunk(uintptr_t at, uintptr_t end, bool is_first, hp_chunk *chunk)
{
    size_t word = ((const hp_chunk_header *)at)->size, size = word & ~(size_t)HP_CHUNK_FLAGS;
    bool is_fence = size < HP_SMALLEST_CHUNK && end - at <= 2 * HP_SMALLEST_CHUNK && !is_first;
    if (!is_fence &&
        (size < HP_SMALLEST_CHUNK || size % HP_CHUNK_ALIGNMENT || size > end - at || word & HP_CHUNK_IS_MAPPED))
        return false;
    chunk->size = size;
    chunk->follows_used = word & HP_PREVIOUS_CHUNK_IN_USE;
    chunk->is_last = is_fence || end - (at + size) < sizeof(hp_chunk_header);
    return !is_first || chunk->follows_used;
}

/* If a thread's heap of up to `room` bytes starts on this page, its size, and where its chunks may begin. Else 0. */
size_t hp_thread_heap_at(uintptr_t page, size_t page_size, size_t room, uintptr_t *first_chunk);

/* For a page on which such a heap starts. An arena has more than one heap once it outgrows the first. */
uintptr_t hp_arena_of_heap(uintptr_t page);

/* If a block of up to `room` bytes with a mapping of its own starts on this page, its size. Else 0. */
size_t hp_mapped_block_at(uintptr_t page, size_t page_size, size_t room);

/* Whether this is where an arena other than the main one would be: just after its first heap's header. */
bool hp_may_be_thread_arena(uintptr_t address);

/* glibc puts a thread's descriptor at the top of its stack. Only some machines mark it. */
#if defined(__x86_64__)
#define HP_MARKS_THREAD_DESCRIPTORS true
#else
#define HP_MARKS_THREAD_DESCRIPTORS false
#endif
bool hp_has_thread_descriptor(uintptr_t page, size_t page_size);

#define HP_LARGEST_CACHED_CHUNK 1040

/* Where the first word of a cached block at `start` leads. Since glibc 2.32, it is mixed with that address. */
static inline uintptr_t hp_cache_link(uintptr_t word, uintptr_t start)
{
    return word ^ start >> 12;
}
