/* Remembers which other processes fill a cgroup, for the recorder and for the guard's dumps. The one that is to
 * blame is usually the first to be killed, so this looks while usage rises. Callers hold the guard's lock. */
#pragma once

#include "os/neighbours.h"

/* With each point of the timeline. It looks only when what others hold has risen by much, and near the limit. */
void hp_follow_neighbours(hp_usage usage);

/* For a dump; NULL if others hold little. Valid until the next call of any of these. */
const hp_neighbours *hp_neighbours_now(hp_usage usage);

void hp_neighbours_forget(void);
