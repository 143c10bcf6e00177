/* Counts the tables that each instruction has asked for lately, for each octave of sizes. A container that keeps
 * growing passes an octave once, and a line that makes and drops containers passes it all the time. Only a few of
 * the latter's are followed. Threads may race for a count, which at worst loses it. */
#pragma once

#include "compat/python.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/self.h"

#define HP_HEAT_BITS 12
#define HP_HEAT_TRIES 4

/* A count in the upper half, which wraps, and a tag in the lower. 0 is unused. */
extern _Atomic uint32_t hp_heat[(1 << HP_HEAT_BITS) + HP_HEAT_TRIES];

/* Counts one. True of the first few, and then of `per_doubling` in each doubling of their number. */
static inline bool hp_heat_allows(const void *instruction, unsigned octave, unsigned per_doubling)
{
    /* Threads that run side by side count apart, or they would fight over a cache line. */
    uint32_t thread = HP_IS_FREE_THREADED ? (uint32_t)((uintptr_t)&hp_own_code >> 12) * UINT32_C(0x85EBCA6B) : 0;
    uint32_t hash = ((uint32_t)(uintptr_t)instruction * 32 + octave + thread) * UINT32_C(0x9E3779B1);
    _Atomic uint32_t *slot = &hp_heat[hash >> (32 - HP_HEAT_BITS)];
    uint32_t value = atomic_load_explicit(slot, memory_order_relaxed);
    /* If all are taken it shares the last: two that took a slot from each other would always be allowed. */
    for (int tries = 1; __builtin_expect((uint16_t)value != (uint16_t)hash, 0) && tries < HP_HEAT_TRIES; tries++)
        value = value ? atomic_load_explicit(++slot, memory_order_relaxed) : (uint16_t)hash;
    atomic_store_explicit(slot, value + (1 << 16), memory_order_relaxed);
    unsigned count = value >> 16;
    return per_doubling == 1 ? (count & (count - 1)) == 0 : count <= (count & -count) * (2 * per_doubling - 1);
}

/* Forgets all counts every few seconds. Under the tables' lock. */
void hp_heat_cool_if_due(uint64_t now_ns);
