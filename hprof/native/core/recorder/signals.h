/* The two signals that concern the recorder's file. Python's signal module is not told of these handlers,
 * and a program that sets its own simply replaces them. Both calls need the GIL. */
#pragma once

#include <stddef.h>

/* If the file is cut short, or a copy-on-write disk is full, a store to the mapping raises SIGBUS.
 * The mapping then becomes plain memory, and the program goes on. NULL ends that. */
void hp_survive_faults_in(void *mapping, size_t size);

/* Removes the file if SIGTERM ends this process, which it still does. NULL ends that. */
void hp_remove_on_termination(const char *path);
