/* The flight recorder: a copy of the sites, their stacks and the timeline in a shared file mapping,
 * laid out as in docs/internals/recorder-format.md. It observes the sampler's tables, and does nothing
 * while no file is open. */
#pragma once

#include "compat/python.h"

/* Marks the file as closed, and lets go of it. Under the sampler's lock. */
void hp_recorder_close(void);

/* The same, for a process that is about to exit because it has run out of memory. */
void hp_recorder_close_for_memory(int exit_status);

/* 0, or -1 with an exception set. */
int hp_recorder_add_to(PyObject *module);
