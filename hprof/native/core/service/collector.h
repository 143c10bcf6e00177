/* Keeps the automatic collector off the pump. It would run the program's finalizers there: beside the
 * program's own code, even if that has one thread, and away from the thread that Tk or SQLite insist on.
 * All three functions are for the pump, with the GIL. */
#pragma once

#include <stdbool.h>

#include "base/self.h"

/* While this is set, the allocator hooks call hp_collector_hold_off before each of the thread's objects. */
extern HP_THREAD_LOCAL bool hp_collector_is_held;

void hp_collector_begin_round(void);
void hp_collector_hold_off(void);
void hp_collector_end_round(void);
