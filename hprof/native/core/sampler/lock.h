/* The one lock over all of the sampler's tables and the recorder. Its holder never waits for anything,
 * the GIL and malloc included. It is reserved across every fork, so a child's tables are whole, or else
 * empty. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/self.h"

extern atomic_bool hp_tables_are_locked;

/* How often this thread has taken it. Above 0 in an allocator hook means that a signal handler
 * allocates: such a request is not recorded. */
extern HP_THREAD_LOCAL int hp_lock_depth;

void hp_wait_for_tables(void);

static inline void hp_lock_tables(void)
{
    if (hp_likely(hp_lock_depth++ == 0) &&
        hp_unlikely(atomic_exchange_explicit(&hp_tables_are_locked, true, memory_order_acquire)))
        hp_wait_for_tables();
}

static inline void hp_unlock_tables(void)
{
    if (hp_likely(hp_lock_depth == 1))
        atomic_store_explicit(&hp_tables_are_locked, false, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    hp_lock_depth--;
}
