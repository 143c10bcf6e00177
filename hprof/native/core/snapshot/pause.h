/* Makes the heap stand still for a snapshot. Snapshots take turns, and so may share this state. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False if this thread is in its turn already, as when a signal handler allocates. */
bool hp_take_turn(void);
void hp_end_turn(void);

/* Gets every GIL that the caller does not hold. False if a holder did not yield in time; it then runs on. */
bool hp_pause_interpreters(uint64_t patience_ns);
void hp_resume_interpreters(void);

/* Stops, by a signal, the holders that did not yield; or, with `all`, every other thread that is running.
 * A thread that sleeps is left alone, since a signal would cut its sleep short. May be called again. */
void hp_stop_threads(bool all);
void hp_release_threads(void);

/* Between pause and resume: the kernel id of the nth holder that did not yield, or 0. */
int hp_stubborn_holder(int index);

/* Whether the thread was running Python when the pause began. */
bool hp_held_a_gil(unsigned long thread_id);
