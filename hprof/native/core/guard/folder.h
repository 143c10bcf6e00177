/* The output folder, for the times when no Python can run. Callers hold the guard's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Makes the folder if need be. A descriptor, or -1 with errno set. */
int hp_folder_open(const char *path);

/* Processes that share a folder dump one at a time. The lock ends with hp_folder_close, or with death. */
bool hp_folder_try_lock(int folder);
void hp_folder_close(int folder);

/* Whether an out-of-memory dump whose name does not start with `own_prefix` was written since this Unix time. */
bool hp_folder_has_other_dump(int folder, const char *own_prefix, uint64_t since_ns);
