/* hprof's two threads. The watcher runs native ticks and never holds the GIL for Python; the pump
 * takes the GIL to run Python. Both are joined before the program forks and restarted after. */
#pragma once

#include <stdint.h>

/* Runs on the watcher; returns the nanoseconds until its next turn. No malloc and no Python. */
typedef uint64_t hp_tick(void);

/* Adding a tick twice adds it once. When remove returns, the tick is not running. Both need the GIL. */
void hp_watcher_add(hp_tick *tick);
void hp_watcher_remove(hp_tick *tick);

/* Asks the pump for a round soon. Safe in hooks and signal handlers, and keeps errno. */
void hp_pump_wake(void);
