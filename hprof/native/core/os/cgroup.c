#include "os/cgroup.h"

#include <stddef.h>

/* Version 1 writes "no limit" as a number near 2^63. */
#define UNLIMITED (UINT64_C(1) << 62)

static bool read_number(hp_cgroup *group, hp_kernel_file *file, const char *name, uint64_t *number)
{
    const char *text = hp_kernel_file_read(file, group->folder, name);
    if (text != NULL)
        *number = hp_next_number(&text);
    return text != NULL;
}

bool hp_cgroup_read_limit(hp_cgroup *group, bool is_outermost, uint64_t *bytes)
{
    if (!read_number(group, &group->limit, group->version == 2 ? "memory.max" : "memory.limit_in_bytes", bytes))
        return false;
    /* Version 1 also tells of the ancestors that a container can't see. */
    if (group->version == 1 && is_outermost) {
        const char *text = hp_kernel_file_read(&group->stat, group->folder, "memory.stat");
        uint64_t inherited = text ? hp_labelled_number(text, "hierarchical_memory_limit ") : 0;
        if (inherited != 0 && inherited < *bytes)
            *bytes = inherited;
    }
    if (*bytes >= UNLIMITED)
        *bytes = 0;
    return true;
}

bool hp_cgroup_read_charge(hp_cgroup *group, uint64_t *bytes)
{
    return read_number(group, &group->usage, group->version == 2 ? "memory.current" : "memory.usage_in_bytes", bytes);
}

/* Both file lists can be reclaimed. tmpfs is on neither, though "file" and "cache" include it. */
bool hp_cgroup_read_reclaimable(hp_cgroup *group, uint64_t *bytes)
{
    const char *stat = hp_kernel_file_read(&group->stat, group->folder, "memory.stat");
    if (stat == NULL)
        return false;
    if (group->version == 1)
        *bytes = hp_labelled_number(stat, "total_inactive_file ") + hp_labelled_number(stat, "total_active_file ");
    else
        *bytes = hp_labelled_number(stat, "inactive_file ") + hp_labelled_number(stat, "active_file ") +
                 hp_labelled_number(stat, "slab_reclaimable ");
    return true;
}

void hp_cgroup_close(hp_cgroup *group)
{
    hp_kernel_file_close(&group->limit);
    hp_kernel_file_close(&group->usage);
    hp_kernel_file_close(&group->stat);
}

bool hp_read_cgroup_membership(hp_kernel_file *kept, uint64_t *hash)
{
    const char *text = hp_kernel_file_read(kept, "/proc/self", "cgroup");
    if (text == NULL)
        return false;
    for (*hash = 1; *text; text++)
        *hash = *hash * 131 + (unsigned char)*text;
    return true;
}
