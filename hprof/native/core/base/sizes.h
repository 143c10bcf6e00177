/* Arithmetic on counts of bytes. */
#pragma once

#include <stdint.h>

#define HP_MIB (UINT64_C(1) << 20)

/* a - b, or 0. */
static inline uint64_t hp_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}
