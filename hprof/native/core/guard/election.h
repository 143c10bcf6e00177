/* Processes under one limit all see it draw near. They agree through the output folder on who dumps:
 * one at a time, and the one that grew most goes first. Callers hold the guard's lock. */
#pragma once

#include "guard/trigger.h"

/* A process with a smaller part in the growth is a bystander. */
#define HP_GROWER_SHARE 0.1

typedef enum {
    HP_DUMP_HERE,      /* now; closing the folder lets the next process go ahead */
    HP_DUMP_UNDECIDED, /* ask again at the next reading */
    HP_DUMP_ELSEWHERE  /* this rise needs no dump from this process */
} hp_election;

/* For a shared limit whose usage has reached `due_at`. It may wait while another process dumps. */
hp_election hp_elect_dumper(int folder, int index, hp_trigger *trigger, uint64_t due_at);
