/* The flight recorder: a copy of the sites, their stacks and the timeline in a shared file mapping,
 * laid out as in docs/internals/recorder-format.md. It observes the sampler's tables, and does nothing
 * while no file is open. */
#pragma once

#include "compat/python.h"

#include "os/neighbours.h"

/* The live bytes that a process gains before it is measured again, and a forked child before it gets a file. */
#define HP_RECORDER_LEAST_GROWTH (4 << 20)

/* Records into a new file, whose descriptor can then be closed. Returns 0 or an errno. The facts, here and below,
 * are at most HP_FACTS_CAPACITY bytes. One thread at a time; no malloc. */
int hp_recorder_open(int descriptor, size_t size, const void *facts, size_t facts_size);
void hp_recorder_replace_facts(const void *facts, size_t size);

/* The watcher's tick. */
uint64_t hp_recorder_tick(void);

/* Marks the file as closed, and lets go of it. Under the sampler's lock. */
void hp_recorder_close(void);

/* The same, for a process that is about to exit: for any reason, and because it has run out of memory. */
void hp_recorder_close_for_exit(int exit_status);
void hp_recorder_close_for_memory(int exit_status);

/* Takes the sampler's lock, and does nothing on a thread that has it already. */
void hp_recorder_note_neighbours(const hp_neighbours *neighbours);

/* 0, or -1 with an exception set. */
int hp_recorder_add_to(PyObject *module);
