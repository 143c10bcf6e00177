#include "os/credentials.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#endif

static hp_effect effect_of_option(int option, int value)
{
    switch (option) {
    case PR_SET_KEEPCAPS:
    case PR_SET_SECUREBITS:
    case PR_SET_NO_NEW_PRIVS:
    case PR_CAPBSET_DROP:
        return HP_CHANGES_RIGHTS;
    case PR_CAP_AMBIENT:
        return value == PR_CAP_AMBIENT_IS_SET ? HP_CHANGES_NO_RIGHTS : HP_CHANGES_RIGHTS;
    case PR_SET_SECCOMP:
        return HP_FILTERS_CALLS;
    default:
        return HP_CHANGES_NO_RIGHTS;
    }
}

hp_effect hp_effect_of(const hp_system_call *call)
{
    int first = (int)call->arguments[0], second = (int)call->arguments[1];
    switch (call->number) {
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setgroups:
    case SYS_capset:
    case SYS_landlock_restrict_self:
        return HP_CHANGES_RIGHTS;
    case SYS_setfsuid:
    case SYS_setfsgid:
        return first == -1 ? HP_CHANGES_NO_RIGHTS : HP_CHANGES_RIGHTS;
    case SYS_unshare:
    case SYS_setns:
        return HP_CHANGES_NAMESPACE;
    case SYS_prctl:
        return effect_of_option(first, second);
    case SYS_seccomp:
        return first == SECCOMP_SET_MODE_STRICT || first == SECCOMP_SET_MODE_FILTER ? HP_FILTERS_CALLS
                                                                                    : HP_CHANGES_NO_RIGHTS;
    default:
        return HP_CHANGES_NO_RIGHTS;
    }
}

long hp_make_call(const hp_system_call *call)
{
    const long *a = call->arguments;
    return syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* -1 if there is no such thread. */
static int rights_to_set_ids(pid_t thread_id)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, thread_id};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return -1;
    return (int)(sets[0].effective & (1u << CAP_SETUID | 1u << CAP_SETGID));
}

bool hp_differs_in_right_to_set_ids(pid_t thread_id)
{
    int saved_errno = errno, theirs = rights_to_set_ids(thread_id);
    bool differs = theirs >= 0 && theirs != rights_to_set_ids(0);
    errno = saved_errno;
    return differs;
}
