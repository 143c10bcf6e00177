/* Reservations: the private, anonymous mappings from which a library's allocator serves its own blocks.
 *
 * A reservation counts for nothing. It is cut into cells at multiples of HP_CELL_BYTES, and each cell that has
 * resident pages is a live block, a *piece*, whose size is that of those pages. The tables' lock guards all of it,
 * and each function takes that itself and keeps errno. */
#pragma once

#include "os/spans.h"
#include "sampler/sampler.h"

/* A smaller mapping is sampled like any other block. */
#define HP_CELL_BYTES ((uintptr_t)256 << 10)

extern atomic_bool hp_has_reservations;

/* After the real mmap. The allocation's interval is ignored. */
void hp_note_reservation(const hp_allocation *mapping);

bool hp_is_reserved(const void *address, size_t size);

/* How pages go back to the kernel. It takes those of MADV_FREE only when it runs short. */
typedef enum { HP_UNMAPPED, HP_DISCARDED, HP_FREED_LAZILY } hp_release;

/* Before the real call: charges what is resident in the range, or a peak that ends here would never be seen. */
void hp_before_release(const void *address, size_t size);

/* Before the real call if the range is unmapped, since another thread may be given it at once. Else after it. */
void hp_note_release(const void *address, size_t size, hp_release how);

/* For settle.c. A search gives one stack all that it finds. */
typedef struct {
    bool is_thorough; /* it also looks for pages that went unseen */
    bool has_stack;
    hp_stack_id stack;
    uint64_t found_bytes;
    bool can_wait;    /* so it stops where it gets no stack, rather than charge the line that made the mapping */
    bool has_stopped; /* for that reason */
} hp_search;

/* Looks where pages have been found before, and at the next part of the rest. `has_faulted` says that there may be
 * new pages since the last call. Returns whether a part is left to look at. */
bool hp_reservations_search(hp_search *search, bool has_faulted);

extern atomic_bool hp_has_lazily_freed;

/* Charges lazily freed pages again, as many as the kernel says are back in use. */
void hp_reservations_find_reused(hp_search *search);

/* Drops the reservations, but not their pieces. */
void hp_reservations_clear(void);

/* For a snapshot, as hp_each_block is. Only for a `start` that the second is true of may the third be called. */
void hp_each_reservation(void (*visit)(void *start, size_t size, void *context), void *context);
bool hp_reservation_starts_at(const void *start);
void hp_each_piece(const void *start, void (*visit)(const void *piece, size_t size, void *context), void *context);
bool hp_is_in_reservation(uintptr_t address, hp_span *reservation);
