/* Decides at what usage one limit's next dump is due.
 *
 * The first is due at the threshold, and one rise in usage gets one dump. Once usage has come to rest, the next
 * is due halfway from its peak to the limit: so a service may live above the threshold in peace, and still leaves
 * a fresh dump when it dies. Usage that falls well below the threshold starts again from there, as often as a
 * rate limit allows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "guard/rate_limit.h"

#define HP_NOT_DUE UINT64_MAX
#define HP_USAGE_BANDS 64

typedef struct {
    uint64_t used, rss;
} hp_usage_point;

/* All zero has seen nothing. */
typedef struct {
    uint64_t limit, threshold;
    uint64_t ceiling; /* above this, there is no room for a dump */
    uint64_t due_at;  /* the next dump */
    bool awaits_rest; /* this rise has had its dump */
    uint64_t peak, peak_ns;
    uint64_t rest_ns;    /* how long the peak must stand; 0 before the first dump */
    uint64_t reached_ns; /* since when usage has been at `due_at`, or 0 */
    uint64_t early_done_at; /* no early dump is due up to this usage */
    uint64_t raise_at;   /* for oom.action = "raise" */
    hp_rate_limit restarts;
    hp_usage_point latest, by_band[HP_USAGE_BANDS]; /* as when usage was last in each band of the limit */
} hp_trigger;

/* Follows a change of the limit, or of the `fraction` of it that is the threshold. */
void hp_trigger_set_limit(hp_trigger *trigger, uint64_t limit, double fraction, bool kills, hp_usage_point now);

/* What is used so far is no cause for a dump, or each process that starts in a full cgroup would write one. */
void hp_trigger_accept_usage(hp_trigger *trigger);

/* Call with every reading. `restarts` is how many the rate limit allows at once. */
void hp_trigger_observe(hp_trigger *trigger, hp_usage_point now, int restarts);

/* This rise has had its dump, which took this long. */
void hp_trigger_dumped(hp_trigger *trigger, uint64_t duration_ns);

/* Whether usage has overshot so far that a further dump could itself be the cause of death. */
bool hp_trigger_is_too_late(const hp_trigger *trigger);

/* The rise so far was another process's: set the next dump as if usage had come to rest. */
void hp_trigger_skip(hp_trigger *trigger);

/* The program was held up just now, which is not a rest. */
void hp_trigger_held_up(hp_trigger *trigger);

/* This process's part, from 0 to 1, in the latest growth. */
double hp_trigger_own_share(const hp_trigger *trigger);

static inline uint64_t hp_trigger_margin(const hp_trigger *trigger)
{
    return trigger->limit - trigger->threshold;
}
