/* A program may count on getting the lowest free descriptor, as in close(0) and open("/dev/null"). */
#pragma once

/* Above the numbers that programs count on getting, yet within the kernel's first descriptor table. */
#define HP_LOWEST_DESCRIPTOR 40

/* openat, at a high number if one is free. It closes on exec, and creates with mode 0600. */
int hp_open_aside(int folder, const char *path, int flags);
