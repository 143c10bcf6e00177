/* Address space set aside for the moment when an rlimit leaves none. It is never touched, so it takes
 * no memory. It is held even with no rlimit, since a program may set one and reach it at once.
 * Callers hold the guard's lock. */
#pragma once

#include "guard/meter.h"

/* Takes what is missing, if the limits leave plenty of room for it. */
void hp_reserve_take(const hp_measurement *reading);

/* Gives this process some room: to start a snapshot, to call plugins, to print a traceback. */
void hp_reserve_spend(void);

void hp_reserve_release(void);

/* In a forked child, which has not inherited all of it. */
void hp_reserve_after_fork(void);
