#include "os/swap.h"

#include <stddef.h>

#include "os/self_files.h"

bool hp_read_free_swap(hp_swap_files *kept, const char *proc, const hp_cgroup *group, uint64_t *bytes)
{
    const char *text = hp_kernel_file_read(&kept->machine, proc, "meminfo");
    if (text == NULL || hp_labelled_number(text, "SwapTotal:") == 0)
        return false;
    uint64_t free_bytes = hp_labelled_number(text, "SwapFree:") * 1024;
    /* With a swappiness of 0, a machine still swaps as a last resort, but a cgroup never does. */
    text = group->version == 1 ? hp_kernel_file_read(&kept->swappiness, group->folder, "memory.swappiness")
                               : hp_kernel_file_read(&kept->swappiness, proc, "sys/vm/swappiness");
    if (text == NULL || hp_next_number(&text) == 0)
        return false;
    *bytes = free_bytes;
    return true;
}

uint64_t hp_read_own_swap(void)
{
    const char *text = hp_self_file_read(HP_SELF_STATUS);
    return text ? hp_labelled_number(text, "VmSwap:") * 1024 : 0;
}

void hp_swap_files_close(hp_swap_files *kept)
{
    hp_kernel_file_close(&kept->machine);
    hp_kernel_file_close(&kept->swappiness);
}
