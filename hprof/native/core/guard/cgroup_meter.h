/* The cgroups' part of a measurement. A cgroup's limit is all that it can hold before the kernel kills or
 * throttles: its RAM, and the swap that it can get. Callers hold the guard's lock. */
#pragma once

#include "guard/meter.h"

/* `folders` has HP_MAX_CGROUPS entries, innermost first and then NULL. `proc` is where /proc is. All are copied. */
void hp_meter_set_cgroups(int version, const char *proc, const char *const *folders);

/* `reading` has the process's RSS already. Unless `is_stale`, costly files are read only if cheap ones have moved. */
void hp_meter_read_cgroups(hp_measurement *reading, bool thorough, bool is_stale);

/* The innermost cgroup's folder, or NULL. */
const char *hp_meter_own_cgroup(void);

void hp_meter_close_cgroups(void);
