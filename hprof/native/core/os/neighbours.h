/* The other processes of a cgroup, Python or not, and the memory that they hold. No malloc and little stack. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/usage.h"

#define HP_MOST_NEIGHBOURS 8

typedef struct {
    uint64_t pid, rss_bytes;
    char name[16]; /* the kernel's, which has no arguments */
} hp_neighbour;

/* All zero is "not looked for". */
typedef struct {
    uint64_t time_ns;
    hp_usage usage;
    uint64_t rss_bytes; /* of all of them */
    uint32_t count;
    hp_neighbour largest[HP_MOST_NEIGHBOURS]; /* the largest first */
} hp_neighbours;

/* Fills in all but `time_ns` and `usage`; false if the folder lists no processes. It takes about 20 ms at most,
 * and has then seen the newest. Its buffers are static, so one lock must cover all calls: the guard's. */
bool hp_find_neighbours(const char *cgroup_folder, hp_neighbours *found);
