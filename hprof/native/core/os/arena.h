/* glibc gives a thread an arena of its own at its first malloc, and reserves 64 MiB of address space for it. Its
 * only switch for that, M_ARENA_MAX, holds for all of the program's threads and can't be taken back. So our threads
 * are pointed at the main arena instead, as glibc does itself with a thread that comes when there are enough. */
#pragma once

/* Call once, on a thread that has used malloc. It checks what it finds against glibc's invariants. */
void hp_find_main_arena(void);

/* Does nothing if the caller has an arena, or none was found, as under another malloc. No malloc and no lock. */
void hp_share_main_arena(void);
