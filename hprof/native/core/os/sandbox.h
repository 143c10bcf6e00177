/* Seccomp filters. A filter can't be read, belongs to one thread, may be added at any time, and may answer a call
 * with an error, with SIGSYS, or by killing the process. So under a filter, the program's process makes only the
 * calls that ordinary programs need, all of which systemd's @system-service and Docker allow. Any other has a
 * substitute, or is first tried in a child that may die of it. No malloc and no lock. */
#pragma once

#include <stdbool.h>

/* Whether the calling thread has a filter, or may have. */
bool hp_is_filtered(void);

/* Between these, a call of this thread or of its children that a filter answers with SIGSYS fails with ENOSYS,
 * unless the signal is blocked again. One thread at a time. */
void hp_catch_refusals(void);
void hp_end_catching_refusals(void);

/* Forks a child that no fork handler, signal handler or wait() of the program sees, to run `call`.
 * False if that fails or kills it, or if there is no child. Only while refusals are caught. */
bool hp_works_in_child(bool (*call)(void));

/* In a child that a filter may kill: a core dump would put the whole heap on the disk. */
void hp_leave_no_core(void);
