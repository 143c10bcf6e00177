/* Processes under one limit all see it draw near. They agree through the output folder on who dumps:
 * one at a time, and the one that grew most goes first. Callers hold the guard's lock. */
#pragma once

#include "guard/ladder.h"

/* A process with a smaller part in the growth is a bystander. */
#define HP_GROWER_SHARE 0.1

typedef enum {
    HP_TURN_OURS,    /* dump now; closing the folder ends the turn */
    HP_TURN_NOT_YET, /* ask again at the next reading */
    HP_TURN_TAKEN    /* this rung needs no dump from this process */
} hp_turn;

/* For a shared limit whose rung has been reached. It may wait while another process dumps. */
hp_turn hp_await_turn(int folder, int index, hp_ladder *ladder);
