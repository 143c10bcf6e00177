/* Keeps the automatic collector off the pump. It would run the program's finalizers there: beside the
 * program's own code, even if that has one thread, and away from the thread that Tk or SQLite insist on. */
#pragma once

#include <stdbool.h>

#include "base/self.h"

/* While this is set, the allocator hooks call hp_collector_hold_off before each of the thread's objects. */
extern HP_THREAD_LOCAL bool hp_collector_is_held;

/* At load. `alert` makes the hooks read that flag at the calling thread's next request. */
void hp_collector_register_hooks(void (*alert)(void));

/* For the pump, with the GIL. */
void hp_collector_begin_round(void);
void hp_collector_hold_off(void);
void hp_collector_end_round(void);
