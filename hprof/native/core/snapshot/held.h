/* Held snapshots: the child is forked now, but writes its dump only if it is told to. So one that a later one replaces
 * costs no walk. The program can do without them, and they are given up before they can take what it needs. */
#pragma once

#include "snapshot/job.h"

#include <limits.h>

/* Ends every held snapshot, written or not, and returns once their memory and their room on the disk are free.
 * False if there was none. Safe in hooks; it takes no lock whose holder waits for a GIL or for the guard. */
bool hp_give_up_held_snapshots(void);

/* The child opens `draft` when it is told to write, and renames it to `path` once it is whole. They are fixed at the
 * fork, since the child keeps rights that the program may give up. */
typedef struct {
    char draft[PATH_MAX], path[PATH_MAX];
} hp_held_names;

typedef struct {
    bool has_begun, has_ended;
    int error; /* once it has ended; ECANCELED if it was given up */
    uint64_t cpu_ns;
} hp_held_state;

/* All with the GIL, but for hp_held_end, which may wait. The start gives a number for the others, which is good
 * until hp_held_end or a fork; or -1, if there is no `room` for that share of the process or no child can be made. */
int hp_held_start(const hp_job *job, const hp_held_names *names, double room);
void hp_held_write(int number, uint64_t max_bytes);
hp_held_state hp_held_poll(int number);
hp_held_state hp_held_end(int number);

/* Stops watching the memory, if no snapshot is left. */
void hp_held_rest(void);
