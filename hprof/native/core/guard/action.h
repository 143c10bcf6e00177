/* What the guard does besides dumping: it tells the user, gets Python to run, and carries out oom.action. */
#pragma once

#include <stdbool.h>

#define HP_EXIT_STATUS 3

/* One line on stderr, unless the program has closed that or it would block. Needs the guard's lock. */
__attribute__((format(printf, 1, 2))) void hp_say(const char *format, ...);

/* Wakes the pump. If it has urgent work, the main thread waits for it at its next safe point, for a short
 * while: a fast leak would otherwise be dead before a plugin could shed its cache. */
void hp_ask_for_python(void);

/* Whether a plugin implements hprof_oom. */
void hp_set_listening(bool is_listening);

/* The pump calls these around its work, with the GIL. The second raises what hp_raise_soon asked for. */
bool hp_python_work_begins(void);
void hp_python_work_ends(void);

/* Whether the main thread may be waiting for the pump. */
bool hp_awaits_python(void);

/* Has the pump raise MemoryError in a thread, given as pthread_self(). 0 takes that back. */
void hp_raise_soon(unsigned long thread);

_Noreturn void hp_exit_now(void);

void hp_action_forget(void);
