#include "sampler/heat.h"

#include "base/clock.h"

#define COOLING_NS (10 * HP_SECOND)

_Atomic uint32_t hp_heat[(1 << HP_HEAT_BITS) + HP_HEAT_TRIES];

void hp_heat_cool_if_due(uint64_t now_ns)
{
    static uint64_t cooled_ns;
    if (now_ns - cooled_ns < COOLING_NS)
        return;
    for (size_t i = 0; cooled_ns != 0 && i < sizeof hp_heat / sizeof *hp_heat; i++)
        if (atomic_load_explicit(&hp_heat[i], memory_order_relaxed) != 0) /* a forked child copies what it writes */
            atomic_store_explicit(&hp_heat[i], 0, memory_order_relaxed);
    cooled_ns = now_ns;
}
