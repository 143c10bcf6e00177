/* The disk budget: the one rule for dumps and recorders, whoever writes them. A writer locks the folder, makes room,
 * extends its file into that room, and unlocks. So the files' sizes never add up to more than the budget.
 *
 * The oldest files make room. These stay: files in use; the last out-of-memory dump, but for another of its kind; and
 * the last whole one, but for its successor. No malloc and no shared state: each thread brings its own `work`. */
#pragma once

#include <stdint.h>

#include "disk/eviction.h"

typedef enum {
    HP_FOR_OTHER_FILE,
    HP_FOR_OOM_DUMP,
    HP_FOR_SUCCESSOR /* an out-of-memory dump that is worth more than the last whole one */
} hp_room_purpose;

/* Scratch space for one call. Keep it off the stack in a hook: the program's may be nearly full. */
typedef struct {
    hp_eviction eviction;
    hp_own_file last_oom_dump, last_whole_oom_dump;
} hp_budget_work;

typedef struct {
    uint64_t granted;       /* 0, or from `needed` to `wanted` */
    uint64_t for_successor; /* with nothing granted: the most that HP_FOR_SUCCESSOR would get */
} hp_room;

/* Deletes what it takes for `wanted` more bytes to fit, but nothing if not even `needed` could. */
hp_room hp_make_room(hp_budget_work *work, int folder, uint64_t budget, hp_room_purpose purpose, uint64_t needed,
                     uint64_t wanted);

/* The size for one more recorder, which is at most `most`; 0 if the live ones have used up their share. */
uint64_t hp_recorder_size(hp_budget_work *work, int folder, uint64_t budget, uint64_t most);

/* How large a dump may grow, whatever the budget: short of filling the disk, and within `spare_memory` if files
 * there take memory. */
uint64_t hp_room_on_disk(int folder, uint64_t spare_memory);
