/* The disk budget, for the guard and for Python alike. hprof's oldest files make room for new ones. Files in use
 * stay. So does the last out-of-memory dump, which is the newest that is finished and not empty: it gives way only
 * to a newer one that is whole. No malloc, no lock and no shared state, but each thread needs its own `folder`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    HP_KEEP_LAST_OOM_DUMP,
    HP_REPLACE_LAST_OOM_DUMP /* for the writer of its successor */
} hp_last_oom_dump;

/* How large a new dump may grow: within the budget once all that may go is gone, short of filling the disk,
 * and within `spare_memory` if files there take memory. */
uint64_t hp_room_for_dump(int folder, uint64_t budget, uint64_t spare_memory, hp_last_oom_dump last);

/* Deletes the oldest files that may go, until the rest fit. */
void hp_enforce_disk_budget(int folder, uint64_t budget, hp_last_oom_dump last);

/* Whether there is a last out-of-memory dump, and the files in use leave it too little of the budget. */
bool hp_last_oom_dump_is_crowded_out(int folder, uint64_t budget);
