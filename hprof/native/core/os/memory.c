#include "os/memory.h"

#include <string.h>
#include <unistd.h>

#include "base/sizes.h"
#include "os/self_files.h"

static hp_process_memory parse_statm(const char *text)
{
    uint64_t bytes[6]; /* size, resident, shared, text, unused, data */
    for (int i = 0; i < 6; i++)
        bytes[i] = hp_next_number(&text) * (uint64_t)getpagesize();
    return (hp_process_memory){.address_space = bytes[0], .resident = bytes[1], .files = bytes[2], .data = bytes[5]};
}

bool hp_read_process_memory(hp_process_memory *memory)
{
    const char *text = hp_self_file_read(HP_SELF_STATM);
    if (text != NULL)
        *memory = parse_statm(text);
    return text != NULL;
}

bool hp_read_process_memory_once(hp_process_memory *memory)
{
    char text[128] = {0};
    bool is_read = hp_self_file_read_at(HP_SELF_STATM, text, sizeof text - 1, 0) > 0;
    if (is_read)
        *memory = parse_statm(text);
    return is_read;
}

bool hp_read_machine_memory(hp_kernel_file *kept, uint64_t *total_bytes, uint64_t *used_bytes)
{
    const char *text = hp_kernel_file_read(kept, "/proc", "meminfo");
    if (text == NULL || strstr(text, "MemAvailable:") == NULL)
        return false;
    uint64_t total = hp_labelled_number(text, "MemTotal:") + hp_labelled_number(text, "SwapTotal:");
    uint64_t left = hp_labelled_number(text, "MemAvailable:") + hp_labelled_number(text, "SwapFree:");
    *total_bytes = total * 1024;
    *used_bytes = hp_excess(total, left) * 1024;
    return true;
}
