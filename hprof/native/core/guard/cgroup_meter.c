#include "guard/cgroup_meter.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "os/swap.h"

typedef struct {
    hp_cgroup files;
    hp_cgroup_limit limit;
    uint64_t swap_limit, swapped; /* as last read; both 0 where it does not swap */
    uint64_t charged;             /* with the page cache and swap, when those were last told apart */
    bool is_mostly_locked;
} level;

static level levels[HP_MAX_CGROUPS]; /* innermost first */
static int level_count;
static bool are_levels_new; /* since the last reading */
static char proc_folder[PATH_MAX];
static hp_swap_files swap_files;

/* A limit that can't be read just now stays as it was. */
static bool read_memory_limits(void)
{
    bool is_limited = false;
    for (int i = 0; i < level_count; i++) {
        hp_cgroup_read_limit(&levels[i].files, i + 1 == level_count, &levels[i].limit);
        is_limited |= levels[i].limit.bytes != HP_UNLIMITED;
    }
    return is_limited;
}

/* Returns how much more of this process can go to swap, and sets `is_bounded` if a cgroup has a say in that.
 * Version 1 limits the sum of RAM and swap instead, so there one level leaves the others' swap alone. */
static uint64_t read_swap_limits(bool is_wanted, bool *is_bounded)
{
    uint64_t room = 0;
    bool swaps = is_wanted && hp_read_free_swap(&swap_files, proc_folder, &levels[0].files, &room);
    for (level *each = levels; each < levels + level_count; each++) {
        each->swap_limit = each->swapped = 0;
        if (swaps && hp_cgroup_read_swap_charge(&each->files, &each->swapped))
            each->swap_limit = hp_cgroup_read_swap_limit(&each->files, each->limit);
        if (each->files.version == 2 && each->swap_limit != HP_UNLIMITED) {
            room = MIN(room, hp_excess(each->swap_limit, each->swapped));
            *is_bounded = true;
        }
    }
    return room;
}

static void read_limits(hp_gauge *gauges)
{
    bool is_swap_bounded = false;
    uint64_t swap_room = read_swap_limits(read_memory_limits(), &is_swap_bounded);
    for (int i = 0; i < HP_MAX_CGROUPS; i++) {
        const level *each = &levels[i];
        if (i >= level_count || each->limit.bytes == HP_UNLIMITED) {
            gauges[i] = (hp_gauge){0};
            continue;
        }
        gauges[i].swap = each->is_mostly_locked ? 0 : MIN(each->swap_limit, each->swapped + swap_room);
        gauges[i].limit = each->limit.bytes + gauges[i].swap;
        gauges[i].throttles = each->limit.throttles;
        gauges[i].is_inherited = each->limit.is_inherited;
        gauges[i].is_swap_unbounded = gauges[i].swap && !is_swap_bounded && each->swap_limit == HP_UNLIMITED;
    }
}

/* On version 2, a page that is in both RAM and swap counts twice, as it does for the kernel: once the swap is full,
 * the kernel kills without looking for such pages. */
static bool read_charge(level *group, const hp_gauge *gauge, uint64_t *bytes)
{
    uint64_t swapped = 0;
    if (!hp_cgroup_read_charge(&group->files, bytes))
        return false;
    if (gauge->swap)
        hp_cgroup_read_swap_charge(&group->files, &swapped);
    *bytes += swapped;
    return true;
}

/* Returns whether it looked closely. A file that has served before may fail for want of a descriptor, and then
 * the usage stays as it was. */
static bool read_usage(level *group, hp_gauge *gauge, uint64_t rss, bool is_stale)
{
    uint64_t before, after;
    hp_cgroup_breakdown parts;
    if (!read_charge(group, gauge, &before)) {
        if (gauge->counts <= HP_COUNTS_RSS) {
            gauge->counts = HP_COUNTS_RSS;
            gauge->used = rss;
        }
        return false;
    }
    if (!is_stale && !hp_is_notable_change(group->charged, before))
        return false;
    if (hp_cgroup_read_breakdown(&group->files, &parts) && read_charge(group, gauge, &after)) {
        gauge->counts = HP_COUNTS_UNRECLAIMABLE;
        /* The lesser of two charges, so that cache which comes or goes meanwhile raises no alarm. */
        gauge->used = hp_excess(MIN(before, after), parts.reclaimable);
        group->charged = after;
        group->is_mostly_locked = parts.locked > group->limit.bytes / 2;
    } else if (gauge->counts <= HP_COUNTS_CACHE_TOO) {
        gauge->counts = HP_COUNTS_CACHE_TOO;
        gauge->used = group->charged = before;
    }
    return true;
}

void hp_meter_read_cgroups(hp_measurement *reading, bool thorough, bool is_stale)
{
    hp_gauge *gauges = &reading->of[HP_LIMIT_CGROUP], *by_rss = &reading->of[HP_LIMIT_CGROUP_BY_RSS];
    if (are_levels_new)
        memset(gauges, 0, HP_MAX_CGROUPS * sizeof *gauges);
    if (thorough || are_levels_new)
        read_limits(gauges);
    are_levels_new = false;
    *by_rss = (hp_gauge){0};
    bool has_swap = false, has_moved = false;
    for (int i = 0; i < level_count; i++) {
        hp_gauge *gauge = &gauges[i];
        if (gauge->limit == 0)
            continue;
        has_moved |= read_usage(&levels[i], gauge, reading->rss, is_stale);
        has_swap |= gauge->swap != 0;
        if (gauge->counts == HP_COUNTS_CACHE_TOO && (by_rss->limit == 0 || gauge->limit < by_rss->limit))
            *by_rss = (hp_gauge){.used = MIN(reading->rss, gauge->used), gauge->limit, .counts = HP_COUNTS_RSS};
    }
    if (!has_swap || has_moved)
        reading->swapped = has_swap ? hp_read_own_swap() : 0;
}

const char *hp_meter_own_cgroup(void)
{
    return level_count ? levels[0].files.folder : NULL;
}

void hp_meter_close_cgroups(void)
{
    for (int i = 0; i < level_count; i++)
        hp_cgroup_close(&levels[i].files);
    hp_swap_files_close(&swap_files);
}

void hp_meter_set_cgroups(int version, const char *proc, const char *const *folders)
{
    hp_meter_close_cgroups();
    snprintf(proc_folder, sizeof proc_folder, "%s", proc);
    for (level_count = 0; level_count < HP_MAX_CGROUPS && folders[level_count]; level_count++) {
        level *added = &levels[level_count];
        added->files.version = version;
        snprintf(added->files.folder, sizeof added->files.folder, "%s", folders[level_count]);
        added->limit = (hp_cgroup_limit){.bytes = HP_UNLIMITED};
        added->is_mostly_locked = false;
    }
    are_levels_new = true;
}
