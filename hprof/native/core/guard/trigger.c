#include "guard/trigger.h"

#include <sys/param.h>

#include "base/clock.h"
#include "guard/meter.h"

/* Usage is at rest when its peak has risen by less than this much for this long. */
#define REST_BYTES (HP_MIB / 4)
#define REST_NS (250 * HP_MILLISECOND)

static int band_of(const hp_trigger *trigger, uint64_t used)
{
    return (int)MIN(used / (trigger->limit / HP_USAGE_BANDS + 1), HP_USAGE_BANDS - 1);
}

static void forget_growth(hp_trigger *trigger)
{
    for (int i = 0; i < HP_USAGE_BANDS; i++)
        trigger->by_band[i] = trigger->latest;
}

static void set_due_above(hp_trigger *trigger, uint64_t used)
{
    used = MAX(used, trigger->threshold);
    uint64_t due_at = MIN(used + hp_excess(trigger->limit, used) / 2, trigger->ceiling);
    trigger->due_at = due_at > used + trigger->limit / 200 ? due_at : HP_NOT_DUE;
    trigger->awaits_rest = false;
    trigger->reached_ns = 0;
    forget_growth(trigger);
}

void hp_trigger_set_limit(hp_trigger *trigger, uint64_t limit, double fraction, bool kills, hp_usage_point now)
{
    /* A snapshot needs the child's page tables and a bit for each object. Where the kernel kills, it first
     * evicts the code that is running, and with less room than that takes, everything crawls. */
    uint64_t needed = kills ? MAX(limit / 50, 6 * HP_MIB) : MAX(limit / 100, 3 * HP_MIB);
    uint64_t ceiling = limit - MIN(needed, limit / 8);
    uint64_t threshold = MIN((uint64_t)((double)limit * fraction), ceiling);
    /* A virtual machine's memory may change by a little all the time. */
    uint64_t change = hp_excess(threshold, trigger->threshold) + hp_excess(trigger->threshold, threshold);
    bool is_new = trigger->limit == 0;
    /* A limit may keep moving, as free swap does. Usage that stays near it is still the same rise. */
    bool is_same_rise = !is_new && trigger->due_at > trigger->threshold && now.used >= threshold - threshold / 16;
    trigger->limit = limit;
    trigger->ceiling = ceiling;
    trigger->threshold = is_new || change > limit / 200 ? threshold : MIN(trigger->threshold, ceiling);
    if (!is_new && change <= limit / 200)
        return;
    trigger->raise_at = threshold;
    trigger->latest = now;
    if (is_same_rise) {
        uint64_t was_due_at = MAX(trigger->due_at, threshold + 1);
        if (!trigger->awaits_rest)
            set_due_above(trigger, now.used);
        trigger->due_at = MIN(trigger->due_at, was_due_at);
        return;
    }
    trigger->due_at = threshold;
    trigger->awaits_rest = false;
    trigger->reached_ns = 0;
    forget_growth(trigger);
}

void hp_trigger_accept_usage(hp_trigger *trigger)
{
    uint64_t used = trigger->early_done_at = trigger->latest.used;
    if (used >= trigger->threshold)
        trigger->due_at = used + MAX(hp_excess(trigger->limit, used) / 2, HP_MIB);
}

void hp_trigger_observe(hp_trigger *trigger, hp_usage_point now, int restarts)
{
    int band = band_of(trigger, now.used);
    for (int passed = band_of(trigger, trigger->latest.used); passed < band; passed++)
        trigger->by_band[passed] = trigger->latest;
    trigger->by_band[band] = trigger->latest = now;

    if (trigger->awaits_rest && now.used >= trigger->peak + REST_BYTES) {
        trigger->peak = now.used;
        hp_trigger_held_up(trigger);
    } else if (trigger->awaits_rest && hp_monotonic_ns() - trigger->peak_ns >= trigger->rest_ns) {
        set_due_above(trigger, trigger->peak);
    }
    if (now.used >= trigger->threshold - trigger->threshold / 16 || trigger->due_at == trigger->threshold)
        return;
    if (trigger->awaits_rest && now.used + trigger->threshold / 16 >= trigger->peak)
        return; /* another limit's dump stood for this one, and usage has not fallen since */
    if (hp_rate_limit_take(&trigger->restarts, &hp_guard_rate_policy, restarts)) {
        trigger->due_at = trigger->threshold;
        trigger->awaits_rest = false;
    } else if (trigger->awaits_rest) {
        set_due_above(trigger, trigger->peak);
    }
}

bool hp_trigger_is_too_late(const hp_trigger *trigger)
{
    return trigger->rest_ns != 0 && trigger->due_at > trigger->threshold &&
           trigger->latest.used > trigger->ceiling + (trigger->limit - trigger->ceiling) / 2;
}

void hp_trigger_dumped(hp_trigger *trigger, uint64_t duration_ns)
{
    /* Where a dump is slow, so is the program, and a short stall is no rest. */
    trigger->rest_ns = MIN(MAX(duration_ns / 2, REST_NS), 8 * REST_NS);
    trigger->awaits_rest = true;
    trigger->due_at = HP_NOT_DUE;
    trigger->reached_ns = 0;
    trigger->peak = trigger->latest.used;
    trigger->early_done_at = MAX(trigger->early_done_at, trigger->peak);
    hp_trigger_held_up(trigger);
}

void hp_trigger_skip(hp_trigger *trigger)
{
    set_due_above(trigger, trigger->latest.used);
}

void hp_trigger_held_up(hp_trigger *trigger)
{
    trigger->peak_ns = hp_monotonic_ns();
}

static double share_of_last(const hp_trigger *trigger, uint64_t bytes)
{
    hp_usage_point now = trigger->latest, then = trigger->by_band[band_of(trigger, hp_excess(now.used, bytes))];
    /* Being all of a trifle counts for little. */
    uint64_t growth = MAX(hp_excess(now.used, then.used), trigger->limit / 50 + 1);
    return MIN((double)hp_excess(now.rss, then.rss) / (double)growth, 1);
}

/* The short view finds a sudden leak beside a large, steady worker; the long one finds a slow leak
 * when another worker's passing need tips the balance. */
double hp_trigger_own_share(const hp_trigger *trigger)
{
    double lately = share_of_last(trigger, trigger->limit / 20), longer = share_of_last(trigger, trigger->limit / 5);
    return MAX(lately, longer);
}
