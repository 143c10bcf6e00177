/* Threads that wait in an allocator hook can't get to a safe point, but they change nothing either.
 * So they count as paused. For the two ways of pausing; other parts use snapshot.h. */
#pragma once

#include "compat/python.h"

#include <stdatomic.h>

#include "base/clock.h"

#define HP_DEFAULT_PATIENCE_NS (250 * HP_MILLISECOND)
#define HP_LONGEST_WAIT_NS (5 * HP_SECOND) /* for a thread that sleeps, or gets no CPU */

typedef _Atomic uintptr_t hp_parking;

/* `holding` is a GIL or, in a free-threaded build, an attached thread state. NULL unless its holder is parked, who then
 * can't leave until hp_release_parked. */
hp_parking *hp_rely_on_parked(const void *holding);
void hp_release_parked(hp_parking *entry);

/* Takes the lock of the list of interpreters. False if it stays taken for HP_DEFAULT_PATIENCE_NS. */
bool hp_lock_list_of_interpreters(void);
