/* Measures where the process's resident memory is, for the dump's `spaces` record. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

#include "format/writer.h"

/* In the parent, just before a snapshot's fork, on any thread: no malloc and no Python.
 * Unless the program waits for the dump anyway, it leaves what takes time to the child. */
void hp_spaces_prepare(bool program_waits);

/* In the snapshot's child, before the heap walk takes time and memory: lists what was left to it. */
void hp_spaces_list(void);

/* After that: whether a part of the process was found in swap. False if nothing was measured. */
bool hp_spaces_found_swap(void);

/* After the heap walk. */
void hp_spaces_write(hp_writer *writer);

/* After that, if the walk was whole and found this many objects that the collector tracks. */
void hp_spaces_write_generations(hp_writer *writer, uint64_t tracked);

/* 0, or -1 with an exception set. */
int hp_spaces_add_to(PyObject *module);
