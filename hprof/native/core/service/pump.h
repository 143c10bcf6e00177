/* What the rest of the service needs of the pump. Other parts use service.h. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum { HP_PUMP_IDLE, HP_PUMP_WANTS_GIL, HP_PUMP_IN_ROUND } hp_pump_state;

hp_pump_state hp_pump_current_state(void);

/* Waits, without the GIL, for a pump that was asked to end. False if a slow plugin keeps it. */
bool hp_pump_await_end(void);

/* Under the debug allocator, a new pump makes its thread state at once. Whoever started it waits for that, without
 * the GIL, so that it does not go on to swap the allocator meanwhile. */
bool hp_pump_is_preparing(void);
void hp_pump_await_preparation(void);

/* For a fork that does not end the pump: waits until it neither holds the GIL nor is changing a thread state. */
void hp_pump_await_fork_point(bool holds_gil, uint64_t patience_ns);

/* After a fork, with the GIL. Calls `start_threads`, but unless a round is due, leaves it to the watcher to start the
 * pump a moment later: by then most children have ended, and a parent may be forking again. */
void hp_pump_put_off(void (*start_threads)(void));
void hp_pump_start_now(void);

/* In a forked child, before any Python runs. */
void hp_pump_forget_round(void);

extern PyMethodDef hp_pump_methods[];
