/* Looks at the config file without Python, so that an idle process, or an idle forked child, runs none. The pump does
 * the looking, since a network file system may stall and the watcher must not. */
#pragma once

#include "compat/python.h"

#include <stdint.h>

/* On the pump, without the GIL: asks for a round if the file has changed. Returns the monotonic time of the next
 * look, or HP_NEVER. */
uint64_t hp_look_at_watched_file(void);

/* In a forked child, before any Python runs. */
void hp_watched_file_after_fork(void);

extern PyMethodDef hp_watched_file_methods[];
