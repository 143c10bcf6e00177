/* The heaps of a free-threaded interpreter, as they lie in memory. mimalloc divides a *segment* of 32 MiB into *slabs*,
 * which it calls pages, and a slab into blocks of one size. A larger block has a segment of its own.
 * Segments are told by their headers, so those of threads that have ended are found too.
 * All this only reads, needs a heap that stands still, and may fault. With a GIL there are no segments. */
#pragma once

#include "compat/layout.h"

#include "os/spans.h"

#define HP_SEGMENT_BYTES ((uintptr_t)32 << 20)

typedef struct {
    const void *record;
    uintptr_t start, end; /* all that it takes up */
    uintptr_t first;      /* block */
    size_t block_bytes;
    size_t carved, used; /* blocks; one that another thread has just freed may count as used */
    bool has_objects, has_containers; /* the second are those that the collector may track */
    size_t object_offset;             /* in a block */
} hp_python_slab;

#ifdef Py_GIL_DISABLED
/* The size of the segment in use that starts here, if it fits in `room`; else 0. */
size_t hp_segment_at(uintptr_t address, size_t room);

/* Segments are cut from *arenas*, which are never unmapped. This is the least extent of the arena of a segment that
 * starts here, or that did and has left its header. It is empty if there is no such segment or arena. */
hp_span hp_arena_of_segment(uintptr_t address, size_t room);

/* Moves on to the segment's next slab in use, from one that is all zero. False at the end. */
bool hp_next_slab(uintptr_t segment, hp_python_slab *slab);

/* False if the address, which lies in the segment's first 32 MiB, is in no slab that is in use. */
bool hp_slab_around(uintptr_t segment, uintptr_t address, hp_python_slab *slab);

/* Whether a block of the slab is free. The answers for the last slab are kept, until hp_forget_free_blocks. */
bool hp_is_free_block(const hp_python_slab *slab, size_t index);
void hp_forget_free_blocks(void);

int64_t hp_interpreter_of_slab(const hp_python_slab *slab);

/* A part of the self-test: proves all this on new objects, and fills in its part of hp_found. */
bool hp_knows_mimalloc(void);
#else
#define hp_segment_at(address, room) ((void)(address), (void)(room), (size_t)0)
#define hp_arena_of_segment(address, room) ((void)(address), (void)(room), (hp_span){0})
#define hp_next_slab(segment, slab) ((void)(segment), *(slab) = (hp_python_slab){0}, false)
#define hp_slab_around(segment, address, slab) hp_next_slab(segment, slab)
#define hp_is_free_block(slab, index) ((void)(slab), (void)(index), true)
#define hp_forget_free_blocks() ((void)0)
#define hp_interpreter_of_slab(slab) ((void)(slab), (int64_t)0)
#endif
