/* Measures every limit on this process's memory, and what counts against each.
 * No malloc and no Python. Callers hold the guard's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/sizes.h"
#include "base/usage.h"

#define HP_MAX_CGROUPS 8

/* A limit keeps its index for life. The cgroups come last, innermost first. */
enum { HP_LIMIT_CONFIG, HP_LIMIT_ADDRESS_SPACE, HP_LIMIT_DATA, HP_LIMIT_MACHINE, HP_LIMIT_CGROUP };
#define HP_LIMITS (HP_LIMIT_CGROUP + HP_MAX_CGROUPS)

typedef struct {
    uint64_t rss;
    uint64_t rss_per_ms; /* the fastest growth of late */
    struct {
        uint64_t used, limit; /* a limit of 0 is not in force */
    } of[HP_LIMITS];
} hp_measurement;

/* Other processes use it up too, and the kernel kills at it. */
static inline bool hp_limit_is_shared(int index)
{
    return index >= HP_LIMIT_MACHINE;
}

/* It counts untouched pages too, and requests fail at it. */
static inline bool hp_limit_is_rlimit(int index)
{
    return index == HP_LIMIT_ADDRESS_SPACE || index == HP_LIMIT_DATA;
}

/* Level 0 is the innermost, and a NULL folder says that there is none. The folder is copied. */
void hp_meter_set_cgroup(int level, const char *folder, int version);

/* A limit on the RSS, which takes the place of the machine's; 0 for none. */
void hp_meter_set_soft_limit(uint64_t bytes);

/* The result is valid until the next call. Unless `thorough`, it takes a few microseconds: limits are taken
 * to be as they were, and costly files are read only if the cheap ones have moved. */
const hp_measurement *hp_meter_read(bool thorough);

/* The limit with the least room left, or -1. */
int hp_tightest_limit(const hp_measurement *reading);

/* `index` may be -1. */
hp_usage hp_usage_of(const hp_measurement *reading, int index);

/* Whether the process has moved to another cgroup since the last call. */
bool hp_meter_has_moved(void);

/* Gives back every descriptor; the next reading opens what it needs. */
void hp_meter_close(void);
