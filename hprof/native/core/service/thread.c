#include "service/thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/self.h"
#include "os/arena.h"
#include "service/service.h"

HP_COUNTER(refused_starts, "service.threads_refused")

HP_THREAD_LOCAL bool hp_has_own_signal_mask;

static _Atomic pid_t home; /* the process that last started a thread */

static bool should_run(const hp_thread *thread)
{
    return thread->wanted && thread->pauses == 0;
}

static bool exists(pid_t id)
{
    return id != 0 && hp_signal_thread(id, 0);
}

bool hp_thread_is_caller(const hp_thread *thread)
{
    return thread->id == hp_kernel_thread_id();
}

/* A thread must not run beside its successor, nor take a wake that is meant for that. */
static bool goes_on(hp_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    bool alive = hp_thread_is_caller(thread);
    if (alive) {
        thread->is_woken = 0; /* before anything is looked at, so that no later wake is lost */
        alive = thread->alive = should_run(thread);
    }
    pthread_mutex_unlock(&thread->lock);
    return alive;
}

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* At load, where the loader is in use anyway. */
__attribute__((constructor)) static void find_arena(void)
{
    hp_find_main_arena();
}

void hp_thread_spare_address_space(void)
{
    if (is_limited(RLIMIT_AS))
        hp_share_main_arena();
}

static void *run(void *argument)
{
    hp_thread *thread = argument;
    hp_own_code = 1;
    hp_has_own_signal_mask = true;
    thread->id = hp_kernel_thread_id();
    hp_set_thread_name(thread->name);
    hp_thread_spare_address_space();
    if (thread->begin != NULL)
        thread->begin();
    while (goes_on(thread)) {
        uint64_t wake_at = thread->work();
        if (hp_thread_is_caller(thread))
            hp_futex_wait(&thread->is_woken, 0, wake_at);
    }
    if (thread->end != NULL)
        thread->end();
    return NULL;
}

/* Faults stay open: blocked, they would bypass every handler. */
static sigset_t own_mask(void)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    return blocked;
}

static int create(hp_thread *thread)
{
    bool tight = is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, tight ? thread->tight_stack_bytes : thread->stack_bytes);

    sigset_t blocked = own_mask(), previous; /* the thread inherits the mask */
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t handle;
    home = getpid();
    hp_own_code++;
    int error = pthread_create(&handle, &attributes, run, thread);
    hp_own_code--;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

/* Makes the thread follow `wanted` and `pauses`, and releases the lock. */
static int settle_and_unlock(hp_thread *thread)
{
    int saved_errno = errno, error = 0;
    if (should_run(thread) && !thread->alive) {
        error = create(thread);
        thread->alive = error == 0;
        hp_count(&refused_starts, error != 0);
    } else if (!should_run(thread) && thread->alive) {
        hp_thread_wake(thread);
    }
    pthread_mutex_unlock(&thread->lock);
    errno = saved_errno;
    return error;
}

int hp_thread_want(hp_thread *thread, bool wanted)
{
    pthread_mutex_lock(&thread->lock);
    thread->wanted = wanted;
    return settle_and_unlock(thread);
}

void hp_thread_pause(hp_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    thread->pauses++;
    settle_and_unlock(thread);
}

void hp_thread_resume(hp_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    thread->pauses--;
    settle_and_unlock(thread);
}

void hp_thread_replace(hp_thread *thread)
{
    pthread_mutex_lock(&thread->lock);
    for (int i = 0; i < HP_MAX_RETIRED && thread->alive && thread->id != 0; i++) {
        if (thread->retired[i] == 0) {
            thread->retired[i] = thread->id;
            thread->id = 0;
            if (create(thread) != 0) /* better a slow thread than none */
                thread->id = atomic_exchange(&thread->retired[i], 0);
            break;
        }
    }
    pthread_mutex_unlock(&thread->lock);
}

bool hp_thread_has_retired(hp_thread *thread)
{
    bool found = false;
    for (int i = 0; i < HP_MAX_RETIRED; i++) {
        pid_t id = thread->retired[i];
        if (exists(id))
            found = true;
        else
            atomic_compare_exchange_strong(&thread->retired[i], &id, 0);
    }
    return found;
}

/* pthread_join would return too early: the kernel wakes a joiner before it stops counting the thread. */
bool hp_thread_await_end(hp_thread *thread, uint64_t deadline)
{
    if (hp_thread_is_caller(thread))
        return false;
    for (long nap_ns = 10000;; nap_ns = nap_ns < 2000000 ? nap_ns * 2 : nap_ns) {
        pthread_mutex_lock(&thread->lock);
        bool alive = thread->alive, stays = should_run(thread);
        pid_t id = thread->id;
        pthread_mutex_unlock(&thread->lock);
        if (!alive && !exists(id)) {
            atomic_compare_exchange_strong(&thread->id, &id, 0); /* the kernel may reuse the id */
            return true;
        }
        if (stays || hp_monotonic_ns() >= deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = nap_ns}, NULL);
    }
}

void hp_thread_wake(hp_thread *thread)
{
    if (atomic_exchange(&thread->is_woken, 1))
        return;
    int saved_errno = errno;
    hp_futex_wake(&thread->is_woken, 1);
    errno = saved_errno;
}

void hp_thread_forget(hp_thread *thread, int pauses)
{
    pthread_mutex_init(&thread->lock, NULL);
    thread->pauses = pauses;
    thread->alive = false;
    thread->id = 0;
    for (int i = 0; i < HP_MAX_RETIRED; i++)
        thread->retired[i] = 0;
}

bool hp_threads_are_in(pid_t process)
{
    return process == home;
}

bool hp_any_own_thread(bool (*test)(pid_t id, void *context), void *context)
{
    pid_t ids[2 + HP_MAX_RETIRED] = {hp_pump.id, hp_watcher.id};
    for (int i = 0; i < HP_MAX_RETIRED; i++)
        ids[2 + i] = hp_pump.retired[i];
    for (int i = 0; i < 2 + HP_MAX_RETIRED; i++)
        if (ids[i] != 0 && test(ids[i], context))
            return true;
    return false;
}

bool hp_is_own_thread(pid_t thread_id)
{
    for (int i = 0; i < HP_MAX_RETIRED; i++)
        if (thread_id != 0 && hp_pump.retired[i] == thread_id)
            return true;
    return (hp_pump.alive && hp_pump.id == thread_id) || (hp_watcher.alive && hp_watcher.id == thread_id);
}
