/* Some limits may bite well before their threshold, at a usage that the process can't find out. Those get a dump
 * at a few steps on the way up, each once in the process's life. Such a dump is only a precaution: it brings
 * no oom.action, and the one at the threshold stays due. Callers hold the guard's lock. */
#pragma once

#include "guard/meter.h"
#include "guard/trigger.h"

/* The usage at which a limit's next early dump is due, or HP_NOT_DUE. */
uint64_t hp_early_dump_at(const hp_measurement *reading, int index, const hp_trigger *trigger);
