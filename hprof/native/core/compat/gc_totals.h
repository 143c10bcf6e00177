/* The collector's own running totals for the main interpreter. They may be read without the GIL. */
#pragma once

#include "compat/layout.h"

typedef struct {
    Py_ssize_t collections, collected;
} hp_gc_totals;

static inline hp_gc_totals hp_gc_totals_of(int generation)
{
    const struct _gc_runtime_state *collector = &hp_found.main->gc;
#if PY_VERSION_HEX >= 0x030F0000
    const volatile struct gc_stats *all = __atomic_load_n(&collector->generation_stats, __ATOMIC_RELAXED);
    if (all == NULL) /* finalization has freed them, since the caller last looked */
        return (hp_gc_totals){0};
    const volatile struct gc_generation_stats *latest =
        generation == 0
            ? &all->young.items[(uint8_t)all->young.index % GC_YOUNG_STATS_SIZE]
            : &all->old[generation - 1].items[(uint8_t)all->old[generation - 1].index % GC_OLD_STATS_SIZE];
#else
    const volatile struct gc_generation_stats *latest = &collector->generation_stats[generation];
#endif
    return (hp_gc_totals){latest->collections, latest->collected};
}
