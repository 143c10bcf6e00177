/* Tells which native block an address lies in, whatever allocator made it. For a snapshot; any call may fault. */
#pragma once

#include "os/spans.h"
#include "walk/marks.h"

/* A set of blocks. Few start at an odd multiple of 8, so those are kept apart and the rest take half the room. */
typedef struct {
    hp_marks halves[2];
} hp_block_marks;

#define HP_NO_BLOCK_MARKS ((hp_block_marks){{{.grain = 4}, {.grain = 4}}})

static inline void hp_mark_block(hp_block_marks *marks, uintptr_t start)
{
    hp_mark(&marks->halves[start / 8 % 2], 4, (void *)start);
}

static inline bool hp_is_block_marked(const hp_block_marks *marks, uintptr_t start)
{
    return hp_is_marked(&marks->halves[start / 8 % 2], (void *)start);
}

static inline void hp_block_marks_free(hp_block_marks *marks)
{
    hp_marks_free(&marks->halves[0]);
    hp_marks_free(&marks->halves[1]);
}

/* The private, writable and anonymous memory, where blocks can be. The first call of the function lists it. */
extern hp_spans hp_native_memory;
const hp_span *hp_heap_span_at(uintptr_t address);

/* False for a page that was never touched, or is swapped out. It costs a system call. */
bool hp_may_be_resident(uintptr_t address);

/* False unless the address is in a pool or a segment of Python's allocator. `block` is empty if none is in use there. */
bool hp_pool_block_around(uintptr_t address, const hp_span *within, hp_span *block);

/* Likewise for jemalloc and mimalloc, but always false before hp_native_blocks_begin. */
bool hp_slab_block_around(uintptr_t address, hp_span *block);

/* What follows needs the first of these, which may be repeated. The second ends all of it. */
void hp_native_blocks_begin(void);
void hp_native_blocks_end(void);

/* Empty if no block in use is there. `length` is a number that was found beside the address: where the allocator
 * is unknown, it is taken for the size of a block that starts there. */
hp_span hp_native_block_around(uintptr_t address, size_t length);

/* The part of that for glibc's blocks with a mapping of their own. Only an address with a length may lie deep in one. */
hp_span hp_mapped_block_around(uintptr_t address, size_t length, hp_span within);
void hp_mapped_blocks_end(void);

/* Whether the address is in a library's code or constants, as a C++ object's table of methods is. */
bool hp_is_library_constant(uintptr_t address);

/* The memory of the libraries' global variables, but for hprof's. The list is scratch memory. */
extern hp_spans hp_library_variables;
