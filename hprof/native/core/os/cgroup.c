#include "os/cgroup.h"

#include <string.h>
#include <sys/param.h>

#include "base/sizes.h"

/* Version 1 writes "no limit" as a number near 2^63. Version 2 writes "max". */
#define VAST (UINT64_C(1) << 62)

/* HP_UNLIMITED for whatever is no number of bytes. */
static bool read_number(hp_cgroup *group, hp_kernel_file *file, const char *name, uint64_t *number)
{
    const char *text = hp_kernel_file_read(file, group->folder, name);
    if (text == NULL)
        return false;
    size_t digits = strspn(text, "0123456789");
    *number = hp_next_number(&text);
    if (digits == 0 || digits > 19 || *number >= VAST)
        *number = HP_UNLIMITED;
    return true;
}

static uint64_t read_limit_if_any(hp_cgroup *group, hp_kernel_file *file, const char *name)
{
    uint64_t bytes;
    return read_number(group, file, name, &bytes) ? bytes : HP_UNLIMITED;
}

/* Version 1's least limit of a kind, among the cgroup and all its ancestors. */
static uint64_t read_hierarchical_limit(hp_cgroup *group, const char *label)
{
    const char *stat = hp_kernel_file_read(&group->stat, group->folder, "memory.stat");
    uint64_t bytes = stat ? hp_labelled_number(stat, label) : 0;
    return bytes != 0 && bytes < VAST ? bytes : HP_UNLIMITED;
}

bool hp_cgroup_read_limit(hp_cgroup *group, bool is_outermost, hp_cgroup_limit *limit)
{
    uint64_t own, other = HP_UNLIMITED;
    if (!read_number(group, &group->limit, group->version == 2 ? "memory.max" : "memory.limit_in_bytes", &own))
        return false;
    if (group->version == 2)
        other = read_limit_if_any(group, &group->high, "memory.high");
    else if (is_outermost)
        other = read_hierarchical_limit(group, "hierarchical_memory_limit ");
    /* Nothing lives within 0 bytes: that is a sandbox's placeholder, or a cgroup being squeezed for a moment. */
    own = own ? own : HP_UNLIMITED;
    other = other ? other : HP_UNLIMITED;
    *limit = (hp_cgroup_limit){MIN(own, other), other < own && group->version == 2, other < own && group->version == 1};
    return true;
}

bool hp_cgroup_read_charge(hp_cgroup *group, uint64_t *bytes)
{
    uint64_t charge;
    if (!read_number(group, &group->usage, group->version == 2 ? "memory.current" : "memory.usage_in_bytes", &charge) ||
        charge == 0 || charge == HP_UNLIMITED)
        return false;
    *bytes = charge;
    return true;
}

/* Both file lists can be reclaimed. tmpfs is on neither, though "file" and "cache" include it. */
bool hp_cgroup_read_breakdown(hp_cgroup *group, hp_cgroup_breakdown *breakdown)
{
    const char *stat = hp_kernel_file_read(&group->stat, group->folder, "memory.stat");
    if (stat == NULL || strstr(stat, "inactive_file ") == NULL)
        return false;
    if (strstr(stat, "total_inactive_file ") != NULL)
        *breakdown = (hp_cgroup_breakdown){
            .reclaimable = hp_labelled_number(stat, "total_inactive_file ") +
                           hp_labelled_number(stat, "total_active_file "),
            .locked = hp_labelled_number(stat, "total_unevictable "),
        };
    else
        *breakdown = (hp_cgroup_breakdown){
            .reclaimable = hp_labelled_number(stat, "inactive_file ") + hp_labelled_number(stat, "active_file ") +
                           hp_labelled_number(stat, "slab_reclaimable "),
            .locked = hp_labelled_number(stat, "unevictable "),
        };
    return true;
}

/* Version 1's "memsw" files are of RAM and swap together. */
uint64_t hp_cgroup_read_swap_limit(hp_cgroup *group, hp_cgroup_limit limit)
{
    if (group->version == 2) {
        uint64_t most = read_limit_if_any(group, &group->swap_limit, "memory.swap.max");
        uint64_t high = read_limit_if_any(group, &group->swap_high, "memory.swap.high");
        return MIN(most, high);
    }
    uint64_t own = read_limit_if_any(group, &group->swap_limit, "memory.memsw.limit_in_bytes");
    uint64_t inherited = read_hierarchical_limit(group, "hierarchical_memsw_limit ");
    uint64_t sum = MIN(own, inherited);
    return sum == HP_UNLIMITED ? HP_UNLIMITED : hp_excess(sum, limit.bytes);
}

bool hp_cgroup_read_swap_charge(hp_cgroup *group, uint64_t *bytes)
{
    const char *name = group->version == 2 ? "memory.swap.current" : "memory.memsw.usage_in_bytes";
    uint64_t charge, in_ram = 0;
    if (!read_number(group, &group->swap_usage, name, &charge) || charge == HP_UNLIMITED ||
        (group->version == 1 && !hp_cgroup_read_charge(group, &in_ram)))
        return false;
    *bytes = hp_excess(charge, in_ram);
    return true;
}

void hp_cgroup_close(hp_cgroup *group)
{
    hp_kernel_file_close(&group->limit);
    hp_kernel_file_close(&group->high);
    hp_kernel_file_close(&group->usage);
    hp_kernel_file_close(&group->stat);
    hp_kernel_file_close(&group->swap_limit);
    hp_kernel_file_close(&group->swap_high);
    hp_kernel_file_close(&group->swap_usage);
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
