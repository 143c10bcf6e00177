/* The files of one memory cgroup, of version 1 or 2. Any of them may be missing, as in a sandbox.
 * No malloc. A read that returns false has changed nothing. */
#pragma once

#include <limits.h>

#include "os/kernel_file.h"

#define HP_UNLIMITED UINT64_MAX

/* All zero is no cgroup. */
typedef struct {
    int version;
    hp_kernel_file limit, high, usage, stat, swap_limit, swap_high, swap_usage;
    char folder[PATH_MAX];
} hp_cgroup;

typedef struct {
    uint64_t bytes;    /* of RAM, or HP_UNLIMITED */
    bool throttles;    /* past it, the kernel does not kill, but all but stops whoever allocates */
    bool is_inherited; /* from an ancestor that can't be seen, and whose other children count against it too */
} hp_cgroup_limit;

typedef struct {
    uint64_t reclaimable; /* the part of the charge that the kernel takes back before it kills */
    uint64_t locked;      /* can't go to swap */
} hp_cgroup_breakdown;

/* `is_outermost` says that the process can see none of its ancestors. */
bool hp_cgroup_read_limit(hp_cgroup *group, bool is_outermost, hp_cgroup_limit *limit);

/* The RAM that is charged to it, with the page cache. */
bool hp_cgroup_read_charge(hp_cgroup *group, uint64_t *bytes);

/* This costs thirty times the others. */
bool hp_cgroup_read_breakdown(hp_cgroup *group, hp_cgroup_breakdown *breakdown);

/* The swap that it may take besides a full `limit`, or HP_UNLIMITED. */
uint64_t hp_cgroup_read_swap_limit(hp_cgroup *group, hp_cgroup_limit limit);

/* The swap that it has taken. False where the kernel keeps no account of that. */
bool hp_cgroup_read_swap_charge(hp_cgroup *group, uint64_t *bytes);

void hp_cgroup_close(hp_cgroup *group);

/* A hash of the names of the process's cgroups. */
bool hp_read_cgroup_membership(hp_kernel_file *kept, uint64_t *hash);
