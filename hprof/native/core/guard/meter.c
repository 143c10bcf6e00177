#include "guard/meter.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "guard/gauge.h"

/* A smaller change is not worth reading memory.stat for, which costs thirty times the other files. */
#define NOTABLE_CHANGE (HP_MIB / 4)
/* Version 1 writes "no limit" as a number near 2^63. */
#define UNLIMITED (UINT64_C(1) << 62)

typedef struct {
    int version; /* 0 for an empty place */
    hp_gauge limit, usage, stat;
    uint64_t charged; /* with the page cache, when memory.stat was last read */
    char folder[PATH_MAX];
} cgroup;

static cgroup cgroups[HP_MAX_CGROUPS];
static hp_gauge statm, meminfo, membership;
static hp_reading reading;
static uint64_t rss_at_last_costly_read;

static bool has_changed(uint64_t before, uint64_t now)
{
    return hp_excess(before, now) + hp_excess(now, before) >= NOTABLE_CHANGE;
}

static uint64_t soft_rlimit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < UNLIMITED ? limit.rlim_cur : 0;
}

/* It fades slowly, since a process that has just been kept off the CPU grows no less fast. */
static void follow_growth(void)
{
    static uint64_t rss_before, then;
    uint64_t now = hp_monotonic_ns();
    if (now - then < HP_MILLISECOND)
        return;
    uint64_t speed = hp_excess(reading.rss, rss_before) * HP_MILLISECOND / (now - then);
    reading.rss_per_ms = MAX(speed, reading.rss_per_ms * 9 / 10);
    rss_before = reading.rss;
    then = now;
}

static void read_process(void)
{
    const char *text = hp_gauge_read(&statm, "/proc/self", "statm");
    if (text != NULL) {
        uint64_t bytes[6]; /* size, resident, shared, text, unused, data */
        for (int i = 0; i < 6; i++)
            bytes[i] = hp_next_number(&text) * (uint64_t)getpagesize();
        reading.rss = reading.of[HP_LIMIT_CONFIG].used = bytes[1];
        reading.of[HP_LIMIT_ADDRESS_SPACE].used = bytes[0];
        reading.of[HP_LIMIT_DATA].used = bytes[5];
        follow_growth();
    }
    reading.of[HP_LIMIT_ADDRESS_SPACE].limit = soft_rlimit(RLIMIT_AS);
    reading.of[HP_LIMIT_DATA].limit = soft_rlimit(RLIMIT_DATA);
}

/* The kernel kills only once swap is full too. */
static void read_machine(void)
{
    reading.of[HP_LIMIT_MACHINE].limit = 0;
    const char *text = reading.of[HP_LIMIT_CONFIG].limit ? NULL : hp_gauge_read(&meminfo, "/proc", "meminfo");
    if (text == NULL || strstr(text, "MemAvailable:") == NULL)
        return;
    uint64_t total = hp_labelled_number(text, "MemTotal:") + hp_labelled_number(text, "SwapTotal:");
    uint64_t left = hp_labelled_number(text, "MemAvailable:") + hp_labelled_number(text, "SwapFree:");
    reading.of[HP_LIMIT_MACHINE].limit = total * 1024;
    reading.of[HP_LIMIT_MACHINE].used = hp_excess(total, left) * 1024;
}

static bool read_number(cgroup *group, hp_gauge *gauge, const char *name, uint64_t *number)
{
    const char *text = hp_gauge_read(gauge, group->folder, name);
    if (text != NULL)
        *number = hp_next_number(&text);
    return text != NULL;
}

/* A limit that can't be read just now stays as it was. */
static void read_cgroup_limit(int place, uint64_t *limit)
{
    cgroup *group = &cgroups[place];
    if (!read_number(group, &group->limit, group->version == 2 ? "memory.max" : "memory.limit_in_bytes", limit))
        return;
    /* Version 1 also tells of the ancestors that a container can't see. */
    if (group->version == 1 && (place + 1 == HP_MAX_CGROUPS || cgroups[place + 1].version == 0)) {
        const char *text = hp_gauge_read(&group->stat, group->folder, "memory.stat");
        uint64_t inherited = text ? hp_labelled_number(text, "hierarchical_memory_limit ") : 0;
        if (inherited != 0 && inherited < *limit)
            *limit = inherited;
    }
    if (*limit >= UNLIMITED)
        *limit = 0;
}

/* Both file lists can be reclaimed. tmpfs is on neither, though "file" and "cache" include it. */
static uint64_t reclaimable(int version, const char *stat)
{
    if (version == 1)
        return hp_labelled_number(stat, "total_inactive_file ") + hp_labelled_number(stat, "total_active_file ");
    return hp_labelled_number(stat, "inactive_file ") + hp_labelled_number(stat, "active_file ") +
           hp_labelled_number(stat, "slab_reclaimable ");
}

static void read_cgroup_usage(cgroup *group, bool is_stale, uint64_t *used)
{
    const char *name = group->version == 2 ? "memory.current" : "memory.usage_in_bytes";
    uint64_t before, after;
    if (!read_number(group, &group->usage, name, &before) || !(is_stale || has_changed(group->charged, before)))
        return;
    const char *stat = hp_gauge_read(&group->stat, group->folder, "memory.stat");
    if (stat == NULL)
        return;
    uint64_t cache = reclaimable(group->version, stat);
    /* The lesser of two charges, so that cache which comes or goes meanwhile raises no alarm. */
    if (read_number(group, &group->usage, name, &after)) {
        group->charged = after;
        *used = hp_excess(before < after ? before : after, cache);
    }
}

const hp_reading *hp_meter_read(bool thorough)
{
    read_process();
    /* A cgroup that is full of cache keeps the same charge while the heap displaces the cache. */
    bool is_stale = thorough || has_changed(rss_at_last_costly_read, reading.rss);
    if (is_stale) {
        rss_at_last_costly_read = reading.rss;
        read_machine();
    }
    for (int place = 0; place < HP_MAX_CGROUPS && cgroups[place].version; place++) {
        if (thorough)
            read_cgroup_limit(place, &reading.of[HP_LIMIT_CGROUP + place].limit);
        if (reading.of[HP_LIMIT_CGROUP + place].limit)
            read_cgroup_usage(&cgroups[place], is_stale, &reading.of[HP_LIMIT_CGROUP + place].used);
    }
    return &reading;
}

int hp_tightest_limit(const hp_reading *measured)
{
    int tightest = -1;
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < HP_LIMITS; i++) {
        uint64_t room = hp_excess(measured->of[i].limit, measured->of[i].used);
        if (measured->of[i].limit && room < least) {
            least = room;
            tightest = i;
        }
    }
    return tightest;
}

hp_usage hp_usage_of(const hp_reading *measured, int index)
{
    static const char *const kinds[] = {"config", "address_space", "data", "machine", "cgroup"};
    if (index < 0)
        return (hp_usage){measured->rss, measured->rss, 0, NULL};
    return (hp_usage){measured->rss, measured->of[index].used, measured->of[index].limit,
                      kinds[index < HP_LIMIT_CGROUP ? index : HP_LIMIT_CGROUP]};
}

bool hp_meter_has_moved(void)
{
    static uint64_t last_hash;
    const char *text = hp_gauge_read(&membership, "/proc/self", "cgroup");
    if (text == NULL)
        return false;
    uint64_t before = last_hash;
    for (last_hash = 1; *text; text++)
        last_hash = last_hash * 131 + (unsigned char)*text;
    return before != 0 && before != last_hash;
}

static void close_cgroup(cgroup *group)
{
    hp_gauge_close(&group->limit);
    hp_gauge_close(&group->usage);
    hp_gauge_close(&group->stat);
}

void hp_meter_set_cgroup(int place, const char *folder, int version)
{
    cgroup *group = &cgroups[place];
    if (folder == NULL && group->version == 0)
        return;
    close_cgroup(group);
    group->version = folder ? version : 0;
    snprintf(group->folder, sizeof group->folder, "%s", folder ? folder : "");
    reading.of[HP_LIMIT_CGROUP + place].limit = reading.of[HP_LIMIT_CGROUP + place].used = 0;
}

void hp_meter_set_soft_limit(uint64_t bytes)
{
    reading.of[HP_LIMIT_CONFIG].limit = bytes;
}

void hp_meter_close(void)
{
    hp_gauge_close(&statm);
    hp_gauge_close(&meminfo);
    hp_gauge_close(&membership);
    for (int place = 0; place < HP_MAX_CGROUPS && cgroups[place].version; place++)
        close_cgroup(&cgroups[place]);
}
