/* Decides at what usage one limit's next dump is due.
 *
 * The first rung is the threshold. One climb gets one dump. Once usage has come to rest, the next rung is
 * halfway from its peak to the limit: so a service may live above the threshold in peace, and still leaves
 * a fresh dump when it dies. Usage that falls well below the threshold starts again from the first rung,
 * as often as a ration allows. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "guard/rate_limit.h"

#define HP_NO_RUNG UINT64_MAX
#define HP_LADDER_MARKS 64

typedef struct {
    uint64_t used, rss;
} hp_mark;

/* All zero is a ladder that has seen nothing. */
typedef struct {
    uint64_t limit;
    uint64_t first_rung;
    uint64_t top;  /* above this, there is no room for a dump */
    uint64_t rung; /* the next dump is due here */
    bool is_climbing; /* this climb has had its dump */
    uint64_t peak, peak_ns;
    uint64_t rest_ns;    /* how long the peak must stand; 0 before the first dump */
    uint64_t reached_ns; /* since when usage has been at `rung`, or 0 */
    uint64_t raise_at;   /* for oom.action = "raise" */
    hp_rate_limit restarts;
    hp_mark latest, marks[HP_LADDER_MARKS]; /* how things stood when usage was last at each part of the limit */
} hp_ladder;

/* Follows a change of the limit or threshold. */
void hp_ladder_fit(hp_ladder *ladder, uint64_t limit, double threshold, bool kills, hp_mark now);

/* What is used so far is no cause for a dump, or each process that starts in a full cgroup would write one. */
void hp_ladder_accept_usage(hp_ladder *ladder);

/* Call with every reading. `restarts` is the size of the ration. */
void hp_ladder_observe(hp_ladder *ladder, hp_mark now, int restarts);

/* This climb has had its dump, which took this long. */
void hp_ladder_dumped(hp_ladder *ladder, uint64_t duration_ns);

/* Whether usage has overshot so far that a further dump could itself be the cause of death. */
bool hp_ladder_is_too_late(const hp_ladder *ladder);

/* The climb so far was another process's: go on to the next rung at once. */
void hp_ladder_step_up(hp_ladder *ladder);

/* The program was held up just now, which is not a rest. */
void hp_ladder_held_up(hp_ladder *ladder);

/* This process's part, from 0 to 1, in the latest growth. */
double hp_ladder_own_share(const hp_ladder *ladder);

static inline uint64_t hp_ladder_margin(const hp_ladder *ladder)
{
    return ladder->limit - ladder->first_rung;
}
