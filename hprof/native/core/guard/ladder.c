#include "guard/ladder.h"

#include <sys/param.h>

#include "base/clock.h"
#include "guard/meter.h"

/* Usage is at rest when its peak has risen by less than this much for this long. */
#define REST_BYTES (HP_MIB / 4)
#define REST_NS (250 * HP_MILLISECOND)

static int place_of(const hp_ladder *ladder, uint64_t used)
{
    return (int)MIN(used / (ladder->limit / HP_LADDER_MARKS + 1), HP_LADDER_MARKS - 1);
}

static void forget_growth(hp_ladder *ladder)
{
    for (int i = 0; i < HP_LADDER_MARKS; i++)
        ladder->marks[i] = ladder->latest;
}

static void set_rung_above(hp_ladder *ladder, uint64_t used)
{
    used = MAX(used, ladder->first_rung);
    uint64_t rung = MIN(used + hp_excess(ladder->limit, used) / 2, ladder->top);
    ladder->rung = rung > used + ladder->limit / 200 ? rung : HP_NO_RUNG;
    ladder->is_climbing = false;
    ladder->reached_ns = 0;
    forget_growth(ladder);
}

void hp_ladder_fit(hp_ladder *ladder, uint64_t limit, double threshold, bool kills, hp_mark now)
{
    /* A snapshot needs the child's page tables and a bit for each object. Where the kernel kills, it first
     * evicts the code that is running, and with less room than that takes, everything crawls. */
    uint64_t needed = kills ? MAX(limit / 50, 6 * HP_MIB) : MAX(limit / 100, 3 * HP_MIB);
    uint64_t top = limit - MIN(needed, limit / 8);
    uint64_t first_rung = MIN((uint64_t)((double)limit * threshold), top);
    /* A virtual machine's memory may change by a little all the time. */
    uint64_t change = hp_excess(first_rung, ladder->first_rung) + hp_excess(ladder->first_rung, first_rung);
    bool is_new = ladder->limit == 0;
    ladder->limit = limit;
    ladder->top = top;
    ladder->first_rung = is_new || change > limit / 200 ? first_rung : MIN(ladder->first_rung, top);
    if (!is_new && change <= limit / 200)
        return;
    ladder->rung = ladder->raise_at = first_rung;
    ladder->is_climbing = false;
    ladder->reached_ns = 0;
    ladder->latest = now;
    forget_growth(ladder);
}

void hp_ladder_accept_usage(hp_ladder *ladder)
{
    uint64_t used = ladder->latest.used;
    if (used >= ladder->first_rung)
        ladder->rung = used + MAX(hp_excess(ladder->limit, used) / 2, HP_MIB);
}

void hp_ladder_observe(hp_ladder *ladder, hp_mark now, int restarts)
{
    int place = place_of(ladder, now.used);
    for (int passed = place_of(ladder, ladder->latest.used); passed < place; passed++)
        ladder->marks[passed] = ladder->latest;
    ladder->marks[place] = ladder->latest = now;

    if (ladder->is_climbing && now.used >= ladder->peak + REST_BYTES) {
        ladder->peak = now.used;
        hp_ladder_held_up(ladder);
    } else if (ladder->is_climbing && hp_monotonic_ns() - ladder->peak_ns >= ladder->rest_ns) {
        set_rung_above(ladder, ladder->peak);
    }
    if (now.used >= ladder->first_rung - ladder->first_rung / 16 || ladder->rung == ladder->first_rung)
        return;
    if (ladder->is_climbing && now.used + ladder->first_rung / 16 >= ladder->peak)
        return; /* another limit's dump stood for this one, and usage has not fallen since */
    if (hp_rate_limit_take(&ladder->restarts, &hp_guard_rate_policy, restarts)) {
        ladder->rung = ladder->first_rung;
        ladder->is_climbing = false;
    } else if (ladder->is_climbing) {
        set_rung_above(ladder, ladder->peak);
    }
}

bool hp_ladder_is_too_late(const hp_ladder *ladder)
{
    return ladder->rest_ns != 0 && ladder->rung > ladder->first_rung &&
           ladder->latest.used > ladder->top + (ladder->limit - ladder->top) / 2;
}

void hp_ladder_dumped(hp_ladder *ladder, uint64_t duration_ns)
{
    /* Where a dump is slow, so is the program, and a short stall is no rest. */
    ladder->rest_ns = MIN(MAX(duration_ns / 2, REST_NS), 8 * REST_NS);
    ladder->is_climbing = true;
    ladder->rung = HP_NO_RUNG;
    ladder->reached_ns = 0;
    ladder->peak = ladder->latest.used;
    hp_ladder_held_up(ladder);
}

void hp_ladder_step_up(hp_ladder *ladder)
{
    set_rung_above(ladder, ladder->latest.used);
}

void hp_ladder_held_up(hp_ladder *ladder)
{
    ladder->peak_ns = hp_monotonic_ns();
}

static double share_of_last(const hp_ladder *ladder, uint64_t bytes)
{
    hp_mark now = ladder->latest, then = ladder->marks[place_of(ladder, hp_excess(now.used, bytes))];
    /* Being all of a trifle counts for little. */
    uint64_t growth = MAX(hp_excess(now.used, then.used), ladder->limit / 50 + 1);
    return MIN((double)hp_excess(now.rss, then.rss) / (double)growth, 1);
}

/* The short view finds a sudden leak beside a large, steady worker; the long one finds a slow leak
 * when another worker's passing need tips the balance. */
double hp_ladder_own_share(const hp_ladder *ladder)
{
    double lately = share_of_last(ladder, ladder->limit / 20), longer = share_of_last(ladder, ladder->limit / 5);
    return MAX(lately, longer);
}
