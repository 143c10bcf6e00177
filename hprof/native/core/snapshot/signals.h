/* The signals that ask for a snapshot. */
#pragma once

#include <errno.h>
#include <stdbool.h>

/* A handler that the program had before is still called. Calling again puts ours back if the signal has
 * been left with none. Returns 0 or an errno. */
int hp_catch_signal(int number, bool wanted);

/* Whether the signal has arrived since the last call. */
bool hp_take_signal(int number);
