/* A program may count on getting the lowest free descriptor, as in close(0) and open("/dev/null"). And what it
 * writes to a standard stream that it has closed must not land in a file of ours. */
#pragma once

/* Above the numbers that programs count on getting, yet within the kernel's first descriptor table. */
#define HP_LOWEST_DESCRIPTOR 40

/* Takes a new descriptor, or -1, and gives it a high number if one is free. It never keeps 0, 1 or 2: with no
 * other number free it is closed, and the result is -1. */
int hp_move_aside(int descriptor);

/* openat, and then that. It closes on exec, and creates with mode 0600. */
int hp_open_aside(int folder, const char *path, int flags);
