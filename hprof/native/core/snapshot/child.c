#include "snapshot/child.h"

#include <fenv.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "base/clock.h"
#include "base/sanitizers.h"
#include "base/sizes.h"
#include "os/mappings.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/threads.h"
#include "sampler/lock.h"
#include "snapshot/output.h"
#include "walk/recover.h"

#define GUARD_SIZE (64 * 1024) /* a whole number of pages on any machine */
#define LONGEST_PREPARATION (5 * HP_SECOND)
#define LEAST_RSS_FOR_THREAD (128 * HP_MIB) /* a smaller process is dumped in a tenth of a second */

/* The thread that asks may have little stack left. */
static _Alignas(4096) char stack[512 * 1024];

/* Not in the heap, which a child may lack a part of at first. */
static hp_job *current;
static hp_unforked unforked;

static void protect_end_of_stack(int protection)
{
    mprotect((void *)_Py_ALIGN_UP(stack, GUARD_SIZE), GUARD_SIZE, protection);
}

static void guard_stack(void)
{
    protect_end_of_stack(PROT_NONE);
}

static void take_name(void)
{
    hp_set_thread_name("hprof-dump");
}

/* A pipe or socket that the program closes must not stay open in the child. */
static bool are_files_closed;

static void close_files_at_once(void)
{
    are_files_closed = hp_close_all_at_once_but(current->request.fd);
}

static void close_files_in_turn(void)
{
    if (!are_files_closed)
        hp_close_all_in_turn_but(current->request.fd);
}

/* A mapping keeps its file open too, with the file's locks and, once it is deleted, its room on the disk or in
 * /dev/shm. Shared pages go on changing, so they are no part of a held snapshot anyway. */
static void leave_shared_files(void)
{
    if (current->write_later != NULL)
        hp_blank_shared_mappings_but(current->status);
}

static void offer_to_be_killed(void)
{
    if (current->request.is_expendable)
        hp_offer_to_oom_killer();
}

static void lift_soft_limits(void)
{
    const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    struct rlimit limit;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(resources); i++)
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Nobody waits for a held snapshot, which has been allowed one core. */
static void start_writing_thread(void)
{
    if (current->write_later == NULL && current->request.usage.rss_bytes >= LEAST_RSS_FOR_THREAD)
        hp_output_start_thread();
}

/* What a child can do without. If a seccomp filter kills it for one of these, all later children skip that one. */
static void (*const preparations[])(void) = {
    hp_leave_no_core,   guard_stack,        take_name,        close_files_at_once,       close_files_in_turn,
    leave_shared_files, offer_to_be_killed, lift_soft_limits, hp_recovery_use_own_stack, hp_recovery_start_watchdog,
    start_writing_thread,
};
#define PREPARATIONS ((int)Py_ARRAY_LENGTH(preparations))
static bool is_fatal[sizeof preparations / sizeof *preparations];

/* Signals are blocked here, so none of the program's handlers runs. */
static int run_child(void *Py_UNUSED(context))
{
    hp_tell_sanitizer_of_child(stack, sizeof stack);
    hp_unforked_restore(&unforked);
    hp_sampler_release();
    hp_job_status *status = current->status;
    for (; status->preparations_done < PREPARATIONS; status->preparations_done++)
        if (!is_fatal[status->preparations_done])
            preparations[status->preparations_done]();
    if (current->write_later != NULL) {
        status->error = current->write_later(current);
    } else {
        hp_recovery_begin(true);
        status->error = hp_write_dump(current);
    }
    status->has_ended = true;
    _Exit(status->error); /* TSan wraps _exit, where it would complain that it still ignores this process */
}

/* Waits until the child has made its preparations. A child that died of one is reaped. */
static bool dies_preparing(hp_job *job)
{
    uint64_t deadline = hp_monotonic_ns() + LONGEST_PREPARATION;
    for (; job->status->preparations_done < PREPARATIONS && hp_monotonic_ns() < deadline; hp_nap(50000)) {
        if (hp_job_wait(job, 0)) {
            bool is_refused = job->status->error == HP_KILLED_BY_FILTER;
            int step = job->status->preparations_done;
            if (!is_refused || step == PREPARATIONS)
                return false;
            is_fatal[step] = true;
            return true;
        }
    }
    return false;
}

static bool fork_until_prepared(hp_job *job)
{
    /* Nobody asked for a held snapshot, so the program must not find that a socket which it closes is still bound. */
    bool is_watched = job->status_is_shared && (job->write_later != NULL || hp_is_filtered());
    for (int tries = 0; tries <= PREPARATIONS; tries++) {
        pid_t child = hp_fork_unseen(run_child, stack + sizeof stack, NULL);
        if (child < 0)
            break;
        job->child = child;
        if (!is_watched || !dies_preparing(job))
            return true;
        *job->status = (hp_job_status){0};
    }
    return false;
}

bool hp_write_in_child(hp_job *job)
{
    current = job;
    unforked = job->unforked;
    job->unforked = (hp_unforked){0};
    hp_unforked_list(&unforked);
    bool has_forked = hp_unforked_copy(&unforked) && fork_until_prepared(job);
    hp_unforked_free(&unforked);
    return has_forked;
}

static void write_here(void)
{
    fenv_t rounding; /* a signal handler starts with the default, and a jump out of it keeps that */
    fegetenv(&rounding);
    int depth = hp_lock_depth;
    hp_recovery_use_own_stack();
    hp_recovery_begin(false);
    current->status->error = hp_write_dump(current);
    hp_recovery_end();
    hp_lock_depth = depth; /* a fault jumps past the unlocking */
    fesetenv(&rounding);
}

void hp_write_in_process(hp_job *job)
{
    static ucontext_t caller, writer;
    current = job;
    /* The sanitizers can't follow a jump on a stack that they were not told of. */
    if (HP_HAS_SANITIZER || getcontext(&writer) < 0) {
        write_here();
        return;
    }
    writer.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    writer.uc_link = &caller;
    makecontext(&writer, write_here, 0);
    protect_end_of_stack(PROT_NONE);
    swapcontext(&caller, &writer);
    protect_end_of_stack(PROT_READ | PROT_WRITE);
}
