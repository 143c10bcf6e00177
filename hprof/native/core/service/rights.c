#include "compat/threads.h"

#include "service/rights.h"

#include "base/clock.h"
#include "base/self.h"
#include "service/child.h"
#include "service/pause.h"
#include "service/plugin_threads.h"
#include "service/pump.h"
#include "service/service.h"
#include "service/thread.h"

/* Set when the thread gets a seccomp filter. We make no thread from it then: the filter may kill the process for
 * that, or for anything that our threads do. Its children inherit the filter, so this is for the whole process. */
static atomic_bool is_filtered;

/* In the child of a vfork(), what is known of our threads is the parent's. */
static bool has_threads_beside(void)
{
    return hp_threads_are_in(getpid()) && !hp_is_own_thread(hp_kernel_thread_id());
}

static bool may_renew(void)
{
    return !is_filtered && !hp_has_own_signal_mask && !hp_interpreter_is_ending() && has_threads_beside();
}

/* A pump that a slow plugin keeps gets a successor, and ends when the plugin returns. */
static void resume_with_new_threads(bool were_gone)
{
    int saved_errno = errno;
    if (!were_gone)
        hp_thread_replace(&hp_pump);
    hp_resume_threads();
    errno = saved_errno;
}

static void renew_threads(void)
{
    int saved_errno = errno;
    resume_with_new_threads(hp_pause_threads());
    errno = saved_errno;
}

/* What a fork has put off may need the rights that are about to go: a worker often becomes a user that can't write to
 * the output folder. A child in which no Python has run has no threads, and is about to exec. */
static void prepare_for_fewer_rights(void)
{
    int saved_errno = errno;
    if (may_renew() && hp_watcher.alive && hp_own_code == 0) {
        hp_pump_start_now();
        if (hp_child_birth.pid == getpid())
            hp_make_childs_files();
    }
    errno = saved_errno;
}

long hp_call_for_thread(const hp_system_call *call, hp_real_call *real)
{
    hp_effect effect = hp_effect_of(call);
    if (effect == HP_CHANGES_NO_RIGHTS)
        return real(call);
    prepare_for_fewer_rights();
    /* What another thread does to itself, such as setfsuid() for one request, is not the program's last word. */
    bool follows = effect != HP_FILTERS_CALLS && may_renew() && hp_kernel_thread_id() == getpid();
    if (follows && effect == HP_CHANGES_NAMESPACE) {
        bool were_gone = hp_pause_threads();
        long result = real(call);
        resume_with_new_threads(were_gone);
        return result;
    }
    long result = real(call);
    if (result != -1 && effect == HP_FILTERS_CALLS)
        is_filtered = true;
    else if (result != -1 && follows)
        renew_threads();
    return result;
}

static bool differs(pid_t id, void *Py_UNUSED(context))
{
    return hp_differs_in_right_to_set_ids(id);
}

static bool is_equal(pid_t id, void *other)
{
    return id == *(pid_t *)other;
}

static bool any_differs(void)
{
    return hp_any_own_thread(differs, NULL) || hp_any_plugin_thread(differs, NULL);
}

static void count_if_programs(pid_t id, void *count)
{
    *(int *)count += !hp_is_own_thread(id) && !hp_any_plugin_thread(is_equal, &id);
}

/* False also if that can't be told. A thread of ours that is just beginning or ending is not known as such. */
static bool is_programs_only_thread(void)
{
    for (uint64_t deadline = hp_monotonic_ns() + HP_SECOND;; hp_nap(HP_MILLISECOND)) {
        int count = 0;
        hp_each_thread(count_if_programs, &count);
        if (count <= 1 || hp_monotonic_ns() >= deadline)
            return count == 1;
    }
}

bool hp_rights_agree(void)
{
    return !has_threads_beside() || (!is_filtered && !any_differs());
}

long hp_call_for_process(const hp_system_call *call, hp_real_call *real)
{
    prepare_for_fewer_rights();
    if (hp_rights_agree())
        return real(call);
    if (may_renew())
        renew_threads();
    /* A plugin's thread, or one that a plugin keeps, can't be made anew. It is left out rather than fail. */
    if (any_differs() && is_programs_only_thread())
        return hp_call_for_thread(call, hp_make_call);
    /* A filter may refuse the call to this thread and not to ours. If it does not, the call can be made twice. */
    if (is_filtered && hp_make_call(call) == -1)
        return -1;
    return real(call);
}
