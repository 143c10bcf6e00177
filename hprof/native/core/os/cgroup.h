/* The files of one memory cgroup, of version 1 or 2. No malloc. A read that returns false has changed nothing. */
#pragma once

#include <limits.h>

#include "os/kernel_file.h"

/* All zero is no cgroup. */
typedef struct {
    int version;
    hp_kernel_file limit, usage, stat;
    char folder[PATH_MAX];
} hp_cgroup;

/* 0 for no limit. `is_outermost` says that the process can see none of its ancestors. */
bool hp_cgroup_read_limit(hp_cgroup *group, bool is_outermost, uint64_t *bytes);

/* What is charged to it, with the page cache. */
bool hp_cgroup_read_charge(hp_cgroup *group, uint64_t *bytes);

/* The part of the charge that the kernel takes back before it kills. This costs thirty times the others. */
bool hp_cgroup_read_reclaimable(hp_cgroup *group, uint64_t *bytes);

void hp_cgroup_close(hp_cgroup *group);

/* A hash of the names of the process's cgroups. */
bool hp_read_cgroup_membership(hp_kernel_file *kept, uint64_t *hash);
