/* What the kernel says of swap. No malloc. The files are kernel files, so their lock is needed. */
#pragma once

#include "os/cgroup.h"

typedef struct {
    hp_kernel_file machine, swappiness;
} hp_swap_files;

/* Whether the kernel moves this cgroup's pages to swap rather than kill at its limit, and if so, how much swap
 * the machine has left. `proc` is where /proc is. */
bool hp_read_free_swap(hp_swap_files *kept, const char *proc, const hp_cgroup *group, uint64_t *bytes);

/* How much of this process is in swap, or 0. */
uint64_t hp_read_own_swap(void);

void hp_swap_files_close(hp_swap_files *kept);
