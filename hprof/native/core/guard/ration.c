#include "guard/ration.h"

#include "base/clock.h"
#include "guard/meter.h"

#define FIRST_WAIT_NS (60 * HP_SECOND)
#define LONGEST_WAIT_NS (3600 * HP_SECOND)

static void refill_if_due(hp_ration *ration)
{
    if (ration->spent > 0 && hp_monotonic_ns() >= ration->refill_ns)
        ration->spent = 0;
}

static void spend(hp_ration *ration)
{
    if (ration->spent++ == 0) {
        uint64_t wait = ration->wait_ns ? 2 * ration->wait_ns : FIRST_WAIT_NS;
        ration->wait_ns = wait < LONGEST_WAIT_NS ? wait : LONGEST_WAIT_NS;
    }
    ration->refill_ns = hp_monotonic_ns() + ration->wait_ns;
}

bool hp_ration_take(hp_ration *ration, int size)
{
    refill_if_due(ration);
    if (ration->spent >= (size > 0 ? size : 1))
        return false;
    spend(ration);
    return true;
}

bool hp_ration_take_for(hp_ration *ration, int size, uint32_t stack, uint64_t rss)
{
    refill_if_due(ration);
    bool is_known = false;
    for (int i = 0; i < ration->spent && i < HP_RATION_STACKS; i++)
        is_known |= ration->stacks[i] == stack;
    bool has_grown = rss > ration->highest_rss + ration->highest_rss / 2 + 16 * HP_MIB;
    if (!has_grown && (is_known || ration->spent >= (size > 0 ? size : 1)))
        return false;
    ration->stacks[ration->spent % HP_RATION_STACKS] = stack;
    if (rss > ration->highest_rss)
        ration->highest_rss = rss;
    spend(ration);
    return true;
}
