/* How much memory the process and the machine use, by /proc. No malloc. Each returns false if it can't tell. */
#pragma once

#include "os/kernel_file.h"

/* In bytes: what counts against RLIMIT_AS, the RSS, its part in files and shared memory, and what counts against
 * RLIMIT_DATA. */
typedef struct {
    uint64_t address_space, resident, files, data;
} hp_process_memory;

/* Needs the guard's lock. */
bool hp_read_process_memory(hp_process_memory *memory);

/* Likewise, with no lock needed and no cancellation point: safe inside malloc. */
bool hp_read_process_memory_once(hp_process_memory *memory);

/* Swap counts too, since the kernel kills only once that is full. */
bool hp_read_machine_memory(hp_kernel_file *kept, uint64_t *total_bytes, uint64_t *used_bytes);
