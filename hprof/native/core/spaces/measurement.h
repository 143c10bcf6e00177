/* The state of one measurement. Under the snapshot lock there is only ever one.
 *
 * The mappings are listed first, with what is resident in each. The snapshot's child then
 * goes through the anonymous ones and tells each allocator's memory by its headers, which needs no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "format/writer.h"
#include "os/residency.h"

#define HP_MAX_SPACES 1024

/* One leaf of the tree. Its path is `parent`/`name`. */
typedef struct {
    const char *parent;
    char name[72];
    uint64_t size, resident;
    uint64_t used, available, blocks;
    uint64_t resident_free; /* held by the allocator, but not in use */
    bool knows_use, knows_blocks;
} hp_space;

/* Finds or adds a space. When there is no room, gives one that is left out of the record. */
hp_space *hp_space_named(const char *parent, const char *name);

hp_space *hp_interpreter_space(int64_t interpreter_id, const char *name);

/* A mapping of private anonymous memory. */
typedef struct {
    uintptr_t start, end;
    uint64_t resident;
    bool is_brk;
    hp_space *library;       /* whose zero-filled data may open it, or NULL */
    uintptr_t library_start; /* where its ELF header is */
} hp_region;

/* Adjacent regions, with a byte for each page that is odd if the page is resident. */
typedef struct {
    uintptr_t start, end;
    unsigned page_shift;
    unsigned char *pages;
} hp_run;

static inline bool hp_is_resident(const hp_run *run, uintptr_t address)
{
    return run->pages[(address - run->start) >> run->page_shift] & 1;
}

uint64_t hp_resident_between(const hp_run *run, uintptr_t start, uintptr_t end);

/* Adds the resident memory of these regions to the spaces that it belongs to. */
void hp_attribute_regions(const hp_region *regions, size_t count, hp_residency *residency);

/* If a heap or a mapped block of glibc's malloc starts on this resident page, counts it and returns its end. */
uintptr_t hp_claim_malloc(const hp_run *run, uintptr_t page);

/* Likewise for a segment of a free-threaded interpreter's mimalloc. */
uintptr_t hp_claim_segment(const hp_run *run, uintptr_t page);

/* Counts a stretch of Python's allocator that has so many bytes and blocks in use. Returns its resident free bytes. */
uint64_t hp_count_blocks(const hp_run *run, hp_space *space, uintptr_t start, uintptr_t end, uint64_t used, uint64_t blocks);

/* Of memory that bears no mark, counts the first part that lies in an arena of that mimalloc, and returns that part's
 * end. `*end` moves back to its start. Both stay at the old end if there is no such part. */
uintptr_t hp_claim_spare_memory(const hp_run *run, uintptr_t start, uintptr_t *end);

/* Counts the heap that glibc grows with brk. */
void hp_claim_main_heap(const hp_run *run, uintptr_t start, uintptr_t end);

/* The resident free bytes of one of glibc's heaps. */
typedef struct {
    uintptr_t arena;      /* 0 for the main one */
    uint64_t holes;       /* below a block that is in use */
    uint64_t whole_pages; /* of those, what malloc_trim gives back */
    uint64_t top;         /* above the last block */
} hp_heap_holes;

/* What is noted between the first two goes into a `spaces` record. Pools are noted in order of address. */
void hp_holes_begin(void);
void hp_holes_end(hp_writer *writer);
void hp_note_heap(const hp_heap_holes *heap);
void hp_note_chunk_after_hole(uintptr_t start, uintptr_t end, uint64_t hole_bytes);
void hp_note_pool(uintptr_t start, uintptr_t end, uint32_t arena, uint64_t used, uint64_t resident_free);

/* A library's writable data is from `start` to `end`, after the constants that the loader relocated. */
typedef struct {
    uintptr_t header, constants, start, end;
} hp_library_data;

/* A `spaces` record with the key `arrow_pools`, if this library has any. */
void hp_write_arrow_pools(hp_writer *writer, const hp_library_data *library);

static inline void hp_put_numbers(hp_writer *writer, uint32_t count, const uint64_t *numbers)
{
    hp_put_array(writer, count);
    for (uint32_t i = 0; i < count; i++)
        hp_put_uint(writer, numbers[i]);
}

/* A `spaces` record with the key `untouched`, if there is anything to say. */
void hp_write_untouched(hp_writer *writer, hp_residency *residency);

/* Adds a space for each generation of each interpreter. False if a list could not be followed. */
bool hp_count_generations(uint64_t tracked);
