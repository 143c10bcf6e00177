/* Linux keeps a user, groups, capabilities and sandboxes for each thread, and a new thread inherits its maker's.
 * No malloc and no lock. */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>
#include <sys/types.h>

/* A system call, by its SYS_ number. */
typedef struct {
    long number, arguments[6];
} hp_system_call;

typedef enum {
    HP_CHANGES_NO_RIGHTS,
    HP_CHANGES_RIGHTS,    /* of the calling thread alone */
    HP_CHANGES_NAMESPACE, /* likewise, and it may fail in a process with threads */
    HP_FILTERS_CALLS,     /* from then on, any system call may be the end of the process */
} hp_effect;

/* What the call does if it succeeds. */
hp_effect hp_effect_of(const hp_system_call *call);

/* Makes the call on this thread alone. -1 with errno, if it fails. */
long hp_make_call(const hp_system_call *call);

/* Whether just one of this thread and the caller may set any user or group. Keeps errno. */
bool hp_differs_in_right_to_set_ids(pid_t thread_id);
