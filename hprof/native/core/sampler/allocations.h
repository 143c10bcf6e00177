/* Records the life of sampled and tracked blocks. Any thread may call, with or without the GIL.
 * The calls take the sampler's lock, keep errno, and call neither malloc, the loader nor Python. */
#pragma once

#include "compat/python.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HP_MAX_NATIVE_FRAMES 64

/* The names are copied, and only the first time that `pc` is seen. */
typedef struct {
    const void *pc;
    const char *function, *library;
} hp_native_frame;

typedef enum {
    HP_FROM_OBJECT,  /* PyObject_Malloc: the caller holds the GIL */
    HP_FROM_MEM,     /* PyMem_Malloc: likewise */
    HP_FROM_RAW,     /* PyMem_RawMalloc */
    HP_FROM_MALLOC,  /* native */
    HP_FROM_MMAP,    /* native, and freed by hp_note_unmap */
    HP_FROM_PAGES,   /* native: a reservation, or a piece of one */
    HP_FROM_EMBEDDER /* in `heap`; the caller holds the GIL */
} hp_origin;

typedef struct {
    const void *address;
    size_t size;
    uint32_t interval; /* the decision's; 0 for a block that stands only for itself */
    hp_origin origin;
    uint16_t heap;
    bool is_tracked;               /* hp_is_tracking was true, and the interval is 0 */
    bool needs_free_hook;          /* only a hook on every small free would see it go */
    bool is_sparse;                /* a reservation that was made without the promise of memory */
    const hp_native_frame *frames; /* innermost first; they go below the caller's Python stack */
    int frame_count;
} hp_allocation;

/* One live block. Only the sampler reads the fields. */
typedef struct {
    uintptr_t address;
    uint64_t size, id, time_ns;
    uint32_t next; /* in its bucket */
    uint32_t site, interval;
    uint32_t interpreter_id : 20, labels : 12; /* a set of labels.h */
    uint32_t thread_id : 24, origin : 4, state : 2, needs_free_hook : 1, is_tracked : 1; /* Linux's ids have 22 bits */
    uint16_t heap;
    uint16_t absent; /* how much of it is not known to be resident, in parts of HP_ALL_ABSENT */
} hp_record;

#define HP_ALL_ABSENT UINT16_MAX

static inline uint64_t hp_absent_part(uint64_t bytes, uint16_t absent)
{
    return bytes / HP_ALL_ABSENT * absent + bytes % HP_ALL_ABSENT * absent / HP_ALL_ABSENT;
}

/* True while every block from Python's allocators and from embedders is to be recorded. */
extern atomic_bool hp_is_tracking;

#define HP_FILTER_BITS 16
extern _Atomic uint8_t hp_filter[1 << HP_FILTER_BITS];

/* Without a GIL every free looks here, so the blocks of one 64 KiB slab have slots side by side, in few cache lines. */
static inline size_t hp_filter_slot(uintptr_t address)
{
    if (HP_IS_FREE_THREADED)
        return (uint16_t)((address >> 5) + (address >> 16) * 0x9E37);
    return (uint32_t)((uint32_t)address * UINT32_C(0x9E3779B1)) >> (32 - HP_FILTER_BITS);
}

/* Lock-free. False means that no sampled block or followed table starts here. It does not know of tracked blocks. */
static inline bool hp_might_be_sampled(const void *address)
{
    return atomic_load_explicit(&hp_filter[hp_filter_slot((uintptr_t)address)], memory_order_relaxed) != 0;
}

/* Under the tables' lock. A slot that has overflowed stays full. */
static inline void hp_filter_count(uintptr_t address, int change)
{
    _Atomic uint8_t *slot = &hp_filter[hp_filter_slot(address)];
    if (*slot != UINT8_MAX)
        atomic_store_explicit(slot, (uint8_t)(*slot + change), memory_order_relaxed);
}

/* After the real allocation. */
void hp_note_allocation(const hp_allocation *allocation);

/* Before the real free, since another thread may be given the address right after it. */
void hp_note_free(const void *address);

/* Before the real munmap, a mapping over the range, or the like. Parts of mappings stay live. */
void hp_note_unmap(const void *address, size_t size);

/* A realloc or mremap is a free and a new request for the whole new size, decided afresh; a block that
 * is a sample before and after keeps its id. Call begin before the real call, then one of the others. */
typedef struct {
    hp_record record; /* its id is 0 if the block was no sample */
    uint32_t era;
} hp_resize;

void hp_resize_begin(hp_resize *resize, const void *address);
void hp_resize_failed(const hp_resize *resize);
void hp_resize_end(const hp_resize *resize, const hp_allocation *sample_or_null);

/* For an embedder's heap, whose addresses are its own. Unknown addresses are ignored. A block that moves
 * keeps its id, stack and time, and replaces any block that is still recorded at its new address. */
void hp_note_free_in(uint16_t heap, uintptr_t address);
void hp_note_move_in(uint16_t heap, uintptr_t old_address, uintptr_t address);

/* Frees every block of that heap from `start` up to `end`. It looks at all blocks, so call it seldom. */
void hp_note_free_range_in(uint16_t heap, uintptr_t start, uintptr_t end);

/* For reservations.c and large_blocks.c, under the tables' lock. The first puts a piece in the place of the one at
 * its address, if any; with a size of 0 it only frees that. Neither counts anything as allocated. */
void hp_tables_replace(const hp_record *piece);
void hp_tables_set_absent(const hp_record *block, uint16_t absent);

/* Tells the observer if the live bytes have passed its mark. Not under the lock. */
void hp_tables_tell_of_growth(void);

/* After a library is unloaded: its addresses may come to mean other functions. Lock-free. */
void hp_forget_code_addresses(void);
