/* Makes the heap stand still for a snapshot. The snapshot lock guards all of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One snapshot at a time. False if this thread holds the lock already, as when a signal handler allocates. */
bool hp_snapshot_lock(void);
void hp_snapshot_unlock(void);

/* Gets every GIL that the caller does not hold or, in a free-threaded build, has every other thread wait. There each
 * attached thread counts as a holder. False if a holder did not yield in time; it then runs on. */
bool hp_pause_interpreters(uint64_t patience_ns);
void hp_resume_interpreters(void);

/* Stops, by a signal, the holders that did not yield; or, with `all`, every other thread that is running.
 * A thread that sleeps is left alone, since a signal would cut its sleep short. May be called again. */
void hp_stop_threads(bool all);
void hp_release_threads(void);

/* Between pause and resume: the kernel id of the nth holder that did not yield, or 0. */
int hp_unyielding_holder(int index);

/* Whether the thread was running Python when the pause began. */
bool hp_held_a_gil(unsigned long thread_id);
