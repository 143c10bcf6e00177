/* The guard's dumps that a child is still writing while the program runs on. This process keeps no descriptor for
 * them: the child's own keeps each file locked. Callers hold the guard's lock. */
#pragma once

#include "guard/dump.h"
#include "snapshot/snapshot.h"

#define HP_MOST_IN_BACKGROUND 4

/* How many have been started and not yet taken. */
int hp_background_count(void);

/* Returns after the fork, with 0 or an errno. There must be fewer than HP_MOST_IN_BACKGROUND. */
int hp_background_start(const hp_snapshot_request *request, const hp_outcome *outcome);

/* Copies out the oldest one, with its error, if it has ended. With `abandon`, it is ended now. */
bool hp_background_take(hp_outcome *outcome, bool abandon);

/* In a forked child, where the writers are another process's. */
void hp_background_after_fork(void);
