/* The disk budget, for the guard and for Python alike. hprof's oldest files make room for new ones. Files in use
 * stay. So does the last out-of-memory dump, which is the newest that is finished and not empty, until the guard
 * writes its successor. No malloc, no lock and no shared state: each thread brings its own `folder` and `work`. */
#pragma once

#include <stdint.h>

#include "guard/own_files.h"

#define HP_FIRST_BATCH 8

typedef enum {
    HP_KEEP_LAST_OOM_DUMP,
    HP_REPLACE_LAST_OOM_DUMP /* for the writer of its successor */
} hp_last_oom_dump;

/* Scratch space for one call. The guard keeps it off the stack, for it runs on the program's threads, whose
 * stacks may be nearly full. */
typedef struct {
    hp_file_listing files;
    hp_own_file first_batch[HP_FIRST_BATCH], tried, last_oom_dump;
} hp_budget_work;

/* How large a new dump may grow: within the budget once all that may go is gone, short of filling the disk,
 * and within `spare_memory` if files there take memory. */
uint64_t hp_room_for_dump(hp_budget_work *work, int folder, uint64_t budget, uint64_t spare_memory,
                          hp_last_oom_dump last);

/* Deletes the oldest files that may go, until the rest fit. */
void hp_enforce_disk_budget(hp_budget_work *work, int folder, uint64_t budget, hp_last_oom_dump last);
