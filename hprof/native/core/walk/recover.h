/* Survives faults while a snapshot reads memory and calls into extensions that it can't trust.
 * Only the thread that writes the snapshot may use this; elsewhere hp_attempt just calls `work`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Optional, and before hp_recovery_begin. With the first, work that overflows its stack is survived too.
 * The second is only for a child, and ends work that hangs. */
void hp_recovery_use_own_stack(void);
void hp_recovery_start_watchdog(void);

/* Installs the handlers. A child never ends this. */
void hp_recovery_begin(bool in_child);
void hp_recovery_end(void);

/* False if `work` faulted, hung or gave up. Calls nest. `work` must hold no lock. */
bool hp_attempt(void (*work)(void *context), void *context);

/* Ends the innermost attempt as a failure. */
_Noreturn void hp_give_up(void);

/* True if the last failed attempt was ended by the watchdog. */
bool hp_attempt_hung(void);

/* Long work adds to this, or the watchdog takes it for hung. */
extern volatile uint64_t hp_heartbeat;

/* Set while blocked on the output, which may take any time. */
extern volatile bool hp_awaiting_output;
