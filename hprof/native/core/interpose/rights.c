/* Hooks on the functions that change a thread's rights. service/rights.h says why. */
#include <errno.h>
#include <grp.h>
#include <limits.h>

#include "base/pages.h"
#include "interpose/imports.h"
#include "service/rights.h"

/* These functions take what their system calls do. All of it travels in registers, so they ignore what is extra. */
#define DEFINE_HOOK(name, scope)                                                                             \
    static int (*real_##name)(long, ...);                                                                    \
    static long call_##name(const hp_system_call *call)                                                      \
    {                                                                                                        \
        const long *a = call->arguments;                                                                     \
        return real_##name(a[0], a[1], a[2], a[3], a[4]);                                                    \
    }                                                                                                        \
    static int hook_##name(long a, long b, long c, long d, long e)                                           \
    {                                                                                                        \
        return (int)hp_call_for_##scope(&(hp_system_call){SYS_##name, {a, b, c, d, e}}, call_##name);        \
    }

DEFINE_HOOK(setuid, process)
DEFINE_HOOK(setgid, process)
DEFINE_HOOK(setreuid, process)
DEFINE_HOOK(setregid, process)
DEFINE_HOOK(setresuid, process)
DEFINE_HOOK(setresgid, process)
DEFINE_HOOK(setgroups, process)
DEFINE_HOOK(setfsuid, thread)
DEFINE_HOOK(setfsgid, thread)
DEFINE_HOOK(capset, thread)
DEFINE_HOOK(prctl, thread)
DEFINE_HOOK(unshare, thread)
DEFINE_HOOK(setns, thread)

static long (*real_syscall)(long, ...);
static int (*real_seteuid)(uid_t), (*real_setegid)(gid_t), (*real_initgroups)(const char *, gid_t);

static long call_syscall(const hp_system_call *call)
{
    const long *a = call->arguments;
    return real_syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* libcap, libseccomp and Landlock's users go this way. */
__attribute__((no_sanitize("address"))) /* the last argument is on the stack, if the caller gave it */
static long hook_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    return hp_call_for_thread(&(hp_system_call){number, {a, b, c, d, e, f}}, call_syscall);
}

/* libc makes the next three of the calls above, without going through an import table. */

static int hook_seteuid(uid_t user)
{
    return user == (uid_t)-1 || hp_rights_agree() ? real_seteuid(user) : hook_setresuid(-1, user, -1, 0, 0);
}

static int hook_setegid(gid_t group)
{
    return group == (gid_t)-1 || hp_rights_agree() ? real_setegid(group) : hook_setresgid(-1, group, -1, 0, 0);
}

static int hook_initgroups(const char *user, gid_t group)
{
    if (hp_rights_agree())
        return real_initgroups(user, group);
    int count = NGROUPS_MAX;
    gid_t *groups = hp_pages_map(NGROUPS_MAX * sizeof *groups);
    if (groups == NULL)
        return errno = ENOMEM, -1;
    getgrouplist(user, group, groups, &count);
    int result = hook_setgroups(count < NGROUPS_MAX ? count : NGROUPS_MAX, (long)groups, 0, 0, 0);
    hp_pages_unmap(groups, NGROUPS_MAX * sizeof *groups);
    return result;
}

#define IMPORT(name) HP_IMPORT(#name, HP_PROCESS, name)

const hp_import hp_rights_imports[] = {
    IMPORT(setuid),   IMPORT(seteuid),  IMPORT(setreuid),  IMPORT(setresuid), IMPORT(setfsuid), IMPORT(setgid),
    IMPORT(setegid),  IMPORT(setregid), IMPORT(setresgid), IMPORT(setfsgid),  IMPORT(setgroups), IMPORT(initgroups),
    IMPORT(capset),   IMPORT(prctl),    IMPORT(unshare),   IMPORT(setns),     IMPORT(syscall),  {0},
};
