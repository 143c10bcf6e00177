/* What Python last asked of the guard, and the one lock over all of the guard's state. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define HP_MOST_DUMPS 100

typedef enum { HP_ACTION_CONTINUE, HP_ACTION_RAISE, HP_ACTION_EXIT } hp_action;

typedef struct {
    bool is_armed, keeps_timeline;
    double threshold;
    int max_dumps;
    hp_action action;
    uint64_t disk_budget;
    char run[64];
    char folder[PATH_MAX];
} hp_guard_settings;

extern hp_guard_settings hp_settings;

/* Its holder may be taking a snapshot, so waiting for it counts as parked. Allocate nothing under it.
 * Unlocking puts errno back as it was. */
void hp_guard_lock(void);
void hp_guard_unlock(void);

/* Under the lock, after the settings or the limits have changed. Disarming forgets all history. */
void hp_guard_settle(void);

/* Under the lock: gives back the meter's descriptors, unless the watcher would only open them again. */
void hp_guard_close_unused(void);

/* The watcher's tick. */
uint64_t hp_guard_tick(void);

/* Keeps the timeline going while the guard is disarmed. */
uint64_t hp_timeline_tick(void);

/* Whether the process has moved to another cgroup since the last call. */
bool hp_guard_take_move(void);

void hp_guard_after_fork(void);
