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

/* Counts the heap that glibc grows with brk. */
void hp_claim_main_heap(const hp_run *run, uintptr_t start, uintptr_t end);

/* A `spaces` record with the key `untouched`, if there is anything to say. */
void hp_write_untouched(hp_writer *writer, hp_residency *residency);

/* Adds a space for each generation of each interpreter. False if a list could not be followed. */
bool hp_count_generations(uint64_t tracked);
