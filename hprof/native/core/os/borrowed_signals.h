/* Handles a signal for a while on behalf of one thread, without taking it from the program's others. */
#pragma once

#include <signal.h>

typedef void hp_signal_handler(int number, siginfo_t *info, void *context);

/* The handler runs with no signal blocked for it, so it may be left by a jump. `theirs` gets the program's action. */
void hp_borrow_signal(int number, hp_signal_handler *ours, struct sigaction *theirs);

/* An action that the program has set meanwhile stays. */
void hp_return_signal(int number, hp_signal_handler *ours, const struct sigaction *theirs);

/* From the handler: does what the program's action would have done. For signals that by default end the process. */
void hp_pass_on_signal(const struct sigaction *theirs, int number, siginfo_t *info, void *context);
