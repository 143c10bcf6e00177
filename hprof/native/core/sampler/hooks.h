/* The functions that stand in for Python's three allocators.
 *
 * Other tools hook them too, and keep what they found to call it and to put it back. So hooks that are
 * buried can't be changed, and a new set goes on top instead. The outermost set does the work; it
 * nests the request, and those beneath let it pass. A hook passes on the context of the allocator beneath,
 * which makes it safe to switch while other threads allocate. */
#pragma once

#include "compat/python.h"

#include <stdatomic.h>
#include <stdbool.h>

#define HP_HOOK_SETS 4
#define HP_DOMAINS 3

/* pymalloc serves requests up to this size itself, and passes larger ones to the raw allocator. */
#define HP_SMALL_BLOCK 512
/* Below this interval, enlarging each small sample would waste over 3% of the heap. */
#define HP_LEAST_LEAN_INTERVAL (16 * 1024)

typedef struct {
    PyMemAllocatorEx beneath[HP_DOMAINS]; /* stays valid for ever: a thread may still be in a hook */
    bool is_on_pymalloc;
    bool is_lean; /* it does not see small frees */
} hp_hook_set;

extern hp_hook_set hp_hook_sets[HP_HOOK_SETS];

/* These see every request and every free. Their contexts are unset. */
extern const PyMemAllocatorEx hp_full_hooks[HP_HOOK_SETS][HP_DOMAINS];

/* For the object and mem domains of set 0, directly on pymalloc. They have no `free`. */
extern const PyMemAllocatorEx hp_lean_hooks[HP_DOMAINS];

/* Makes one request, and tells which hooks it reached: bit set * HP_DOMAINS + domain for each.
 * The lean hooks tell only of a large request. */
#define HP_PROBE_FAILED UINT_MAX
unsigned hp_probe(const PyMemAllocatorEx *allocator, size_t size);

/* Keeps pymalloc's arenas from being counted as native memory too. Needs the GIL. Never undone. */
void hp_hook_arenas(void);

/* Puts the hooks in the state that sampling and tracking now need, also if another tool has removed them.
 * Needs the GIL. False if they can't be. */
bool hp_hooks_settle(void);
