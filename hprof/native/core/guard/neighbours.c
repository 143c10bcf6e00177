#include "recorder/recorder.h"

#include "base/clock.h"
#include "guard/cgroup_meter.h"
#include "guard/neighbours.h"

/* For this long, what was found stays in place of less: the process to blame may just have been killed. */
#define MEMORY_NS (10 * HP_SECOND)

static hp_neighbours known;
static uint64_t others_at_last_look; /* or less, if they have held less since */

static uint64_t held_by_others(hp_usage usage)
{
    bool is_cgroup = usage.limit_kind != NULL && strcmp(usage.limit_kind, "cgroup") == 0;
    uint64_t others = is_cgroup ? hp_excess(usage.used_bytes, usage.rss_bytes) : 0;
    return others > usage.used_bytes / 4 ? others : 0;
}

static void look(hp_usage usage)
{
    static hp_neighbours found;
    const char *folder = hp_meter_own_cgroup();
    others_at_last_look = held_by_others(usage);
    if (folder == NULL || !hp_find_neighbours(folder, &found))
        return;
    found.time_ns = hp_unix_ns();
    found.usage = usage;
    if (found.rss_bytes < known.rss_bytes && found.time_ns - known.time_ns < MEMORY_NS)
        return;
    known = found;
    hp_recorder_note_neighbours(&known);
}

void hp_follow_neighbours(hp_usage usage)
{
    uint64_t others = held_by_others(usage);
    if (others < others_at_last_look)
        others_at_last_look = others;
    else if (usage.used_bytes > usage.limit_bytes / 4 * 3 && others > others_at_last_look + usage.limit_bytes / 16)
        look(usage);
}

const hp_neighbours *hp_neighbours_now(hp_usage usage)
{
    if (held_by_others(usage) == 0)
        return NULL;
    look(usage);
    return known.time_ns != 0 && hp_unix_ns() - known.time_ns < MEMORY_NS ? &known : NULL;
}

/* A forked child need not copy this page. */
void hp_neighbours_forget(void)
{
    if (known.time_ns != 0 || others_at_last_look != 0) {
        known = (hp_neighbours){0};
        others_at_last_look = 0;
    }
}
