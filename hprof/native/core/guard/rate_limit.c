#include "guard/rate_limit.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/sizes.h"

/* The process: after a wait of a minute that doubles up to an hour, or when its RSS is half as large again. */
const hp_rate_policy hp_guard_rate_policy = {
    .first_wait_ns = 60 * HP_SECOND,
    .longest_wait_ns = 3600 * HP_SECOND,
    .growth_divisor = 2,
    .growth_bytes = 16 * HP_MIB,
    .grows_from_peak = true,
};

/* An embedder's heap: once a minute, or when it has grown by a tenth. */
const hp_rate_policy hp_heap_rate_policy = {
    .first_wait_ns = 60 * HP_SECOND,
    .longest_wait_ns = 60 * HP_SECOND,
    .growth_divisor = 10,
    .growth_bytes = 0,
    .grows_from_peak = false,
};

static void refill_if_due(hp_rate_limit *limit)
{
    if (limit->spent > 0 && hp_monotonic_ns() >= limit->refill_ns)
        limit->spent = 0;
}

static void spend(hp_rate_limit *limit, const hp_rate_policy *policy)
{
    if (limit->spent++ == 0)
        limit->wait_ns = MIN(MAX(2 * limit->wait_ns, policy->first_wait_ns), policy->longest_wait_ns);
    limit->refill_ns = hp_monotonic_ns() + limit->wait_ns;
}

bool hp_rate_limit_take(hp_rate_limit *limit, const hp_rate_policy *policy, int count)
{
    refill_if_due(limit);
    if (limit->spent >= MAX(count, 1))
        return false;
    spend(limit, policy);
    return true;
}

bool hp_rate_limit_take_for(hp_rate_limit *limit, const hp_rate_policy *policy, int count, uint32_t stack,
                            uint64_t size)
{
    refill_if_due(limit);
    bool is_known = false;
    for (int i = 0; i < limit->spent && i < HP_RATE_LIMIT_STACKS; i++)
        is_known |= limit->stacks[i] == stack;
    bool has_grown = hp_excess(size, limit->size) > limit->size / policy->growth_divisor + policy->growth_bytes;
    if (!has_grown && (is_known || limit->spent >= MAX(count, 1)))
        return false;
    limit->stacks[limit->spent % HP_RATE_LIMIT_STACKS] = stack;
    limit->size = policy->grows_from_peak ? MAX(size, limit->size) : size;
    spend(limit, policy);
    return true;
}
