/* Pauses the program, and forks the child that writes the dump. The program can't tell that there is one. */
#include "snapshot/job.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/self.h"
#include "os/process.h"
#include "os/sandbox.h"
#include "os/threads.h"
#include "recorder/sharing.h"
#include "sampler/countdown.h"
#include "sampler/lock.h"
#include "sampler/settle.h"
#include "snapshot/child.h"
#include "snapshot/pause.h"
#include "spaces/spaces.h"

HP_COUNTER(taken, "snapshot.taken")
HP_COUNTER(failed, "snapshot.failed")
HP_COUNTER(without_fork, "snapshot.in_process")

hp_snapshot_settings hp_standing_settings = {.options = {.is_private = true, .internals = true}};

static void write_dump_somehow(hp_job *job, bool sync)
{
    /* Without a GIL, a pause that fails may not know which threads still run Python. */
    bool stops_all = job->request.hold_all || (HP_IS_FREE_THREADED && !job->is_consistent);
    hp_spaces_prepare(sync);
    hp_sampler_hold(); /* first, so that no thread is stopped with the sampler's lock */
    hp_stop_threads(stops_all);
    hp_settle(HP_BEFORE_SNAPSHOT);
    job->time_ns = hp_unix_ns();
    if (!hp_write_in_child(job)) {
        hp_count(&without_fork, 1);
        hp_write_in_process(job);
        job->status->has_ended = true;
    }
    hp_sampler_release();
    while (sync && !hp_job_wait(job, 5 * HP_MILLISECOND))
        hp_stop_threads(stops_all); /* some may have woken */
    hp_release_threads();
}

/* It is not worth stopping a thread by a signal, nor a pause for the whole walk. */
static void fork_if_harmless(hp_job *job)
{
    if (job->is_consistent && job->status_is_shared) {
        hp_spaces_prepare(false);
        hp_sampler_hold();
        hp_settle(HP_BEFORE_SNAPSHOT);
        job->time_ns = hp_unix_ns();
        hp_write_in_child(job);
        hp_sampler_release();
    }
}

static void drop_status(hp_job *job)
{
    if (job->status_is_shared)
        munmap(job->status, sizeof *job->status);
    job->status = NULL;
}

int hp_job_start(hp_job *job, bool sync, bool standing)
{
    static hp_job_status unshared; /* for when even one page is refused */
    if (!hp_snapshot_lock()) {
        hp_unforked_free(&job->unforked);
        return EDEADLK;
    }
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    hp_own_code++;
    uint64_t outer = hp_nest();
    job->status = mmap(NULL, sizeof *job->status, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job->status == MAP_FAILED) {
        unshared = (hp_job_status){0};
        job->status = &unshared;
    }
    job->status_is_shared = job->status != &unshared;
    job->process = getpid();
    job->caller = hp_kernel_thread_id();
    job->caller_stack = __builtin_frame_address(0);
    hp_sharing_catch_up();

    job->is_consistent = hp_pause_interpreters(job->request.patience_ns);
    bool is_put_off = job->can_retry && !job->is_consistent;
    hp_count(&taken, !is_put_off);
    if (standing)
        job->settings = hp_standing_settings;
    hp_catch_refusals();
    if (job->write_later != NULL)
        fork_if_harmless(job);
    else if (!is_put_off)
        write_dump_somehow(job, sync);
    hp_end_catching_refusals();
    hp_resume_interpreters();

    hp_unnest(outer);
    hp_own_code--;
    pthread_setcancelstate(cancel_state, NULL);
    hp_snapshot_unlock();
    if (is_put_off)
        drop_status(job);
    return is_put_off ? EAGAIN : 0;
}

static bool reap(hp_job *job, int flags)
{
    int status;
    pid_t ended = hp_wait_for_unseen(job->child, &status, flags);
    if (ended == 0 || (ended < 0 && errno == EINTR))
        return false;
    if (ended > 0 && !job->status->has_ended) {
        int if_killed = WTERMSIG(status) == SIGSYS ? HP_KILLED_BY_FILTER : ECANCELED;
        job->status->error = WIFEXITED(status) ? WEXITSTATUS(status) : if_killed;
        job->status->has_ended = true;
    }
    job->child = 0;
    return true;
}

bool hp_job_wait(hp_job *job, uint64_t timeout_ns)
{
    uint64_t deadline = hp_monotonic_ns() + timeout_ns;
    while (job->child != 0 && !reap(job, WNOHANG)) {
        if (hp_monotonic_ns() >= deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 2 * HP_MILLISECOND}, NULL);
    }
    return true;
}

int hp_job_end(hp_job *job)
{
    if (job->child != 0 && job->process == getpid() && !reap(job, WNOHANG)) {
        kill(job->child, SIGKILL);
        while (!reap(job, 0))
            continue;
    }
    int error = job->status->has_ended ? job->status->error : ECANCELED;
    bool is_unwanted = job->write_later != NULL && error == ECANCELED;
    hp_count(&failed, error != 0 && !is_unwanted && job->process == getpid());
    drop_status(job);
    return error;
}

int hp_snapshot_now(const hp_snapshot_request *request)
{
    int saved_errno = errno;
    hp_job job = {.request = *request};
    int error = hp_job_start(&job, true, true);
    if (error == 0)
        error = hp_job_end(&job);
    errno = saved_errno;
    return error;
}
