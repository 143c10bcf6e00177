#include "snapshot/held.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "os/threads.h"
#include "service/service.h"
#include "walk/recover.h"

#define MOST_HELD 4
/* The child has every signal blocked, so this one only ends its wait. */
#define WAKING_SIGNAL SIGURG
#define CHILDS_WAIT_NS (100 * HP_MILLISECOND)
/* After so many waits with no heartbeat, nobody watches the memory any more: the parent has exec'd, or is stopped. */
#define MOST_SILENT_WAITS 100
/* All threads together can touch new memory about this fast. */
#define BYTES_PER_NS 16

typedef struct {
    enum { FREE, STARTING, RUNNING, ENDED } stage;
    hp_job job;
    hp_held_names names;
    hp_held_state state;
} slot;

/* The lock guards the slots, but for one that is STARTING, which is its starter's. In a forked child all are free. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static slot slots[MOST_HELD];
static _Atomic int running_count;
static atomic_bool was_used; /* since the last fork */

/* A program may list its children in /proc, tell them all to end, and wait for that. A signal from elsewhere, as to the
 * whole group, begins the very shutdown that the snapshot is for. */
static bool await_order(const hp_job *job)
{
    hp_job_status *status = job->status;
    sigset_t waking;
    sigemptyset(&waking);
    sigaddset(&waking, WAKING_SIGNAL);
    sigaddset(&waking, SIGTERM);
    sigaddset(&waking, SIGINT);
    uint64_t heartbeat = status->heartbeat;
    for (int silent = 0; status->order == HP_HOLD && getppid() == job->process && silent < MOST_SILENT_WAITS;) {
        siginfo_t sent;
        int number = sigtimedwait(&waking, &sent, &(struct timespec){.tv_nsec = CHILDS_WAIT_NS});
        if (number > 0 && number != WAKING_SIGNAL && sent.si_pid == job->process)
            break;
        silent = status->heartbeat == heartbeat ? silent + 1 : 0;
        heartbeat = status->heartbeat;
    }
    return status->order == HP_WRITE;
}

/* In the child. It sees to the file by itself, so the parent may exit meanwhile. */
static int write_when_told(hp_job *job)
{
    const hp_held_names *names = &((slot *)((char *)job - offsetof(slot, job)))->names;
    if (!await_order(job))
        return ECANCELED;
    int fd = job->request.fd = open(names->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    fchmod(fd, 0600);
    flock(fd, LOCK_EX); /* marks it as in use, until this process ends */
    job->status->has_begun = true;
    job->request.max_bytes = job->status->max_bytes;
    hp_recovery_begin(true);
    int error = hp_write_dump(job);
    if (error == 0 && rename(names->draft, names->path) < 0)
        error = errno;
    if (error != 0)
        unlink(names->draft);
    job->status->cpu_ns = hp_read_clock(CLOCK_THREAD_CPUTIME_ID);
    return error;
}

/* With the lock. */
static void end(slot *held)
{
    if (held->stage != RUNNING)
        return;
    hp_job_status *status = held->job.status;
    /* The order is for a child that may not be killed, since this process has changed its user. */
    bool was_told_to_write = atomic_exchange(&status->order, HP_GIVE_UP) == HP_WRITE;
    held->state = (hp_held_state){.has_begun = status->has_begun, .has_ended = true, .cpu_ns = status->cpu_ns};
    held->state.error = hp_job_end(&held->job);
    if (was_told_to_write && held->state.error != 0 && held->state.error != EEXIST)
        unlink(held->names.draft);
    held->stage = ENDED;
    running_count--;
}

/* With the lock. */
static void notice_end(slot *held)
{
    if (held->stage == RUNNING && hp_job_wait(&held->job, 0))
        end(held);
}

bool hp_give_up_held_snapshots(void)
{
    if (running_count == 0)
        return false;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_HELD; i++)
        end(&slots[i]);
    pthread_mutex_unlock(&lock);
    return true;
}

/* Each page that the program changes or frees stays with the child, and counts against a container's limit. The last
 * fifth of that is kept clear, since other processes under the limit must not take the copies for a shortage. */
static uint64_t room_for_copies(hp_usage usage)
{
    return usage.limit_bytes ? hp_excess(usage.limit_bytes / 5 * 4, usage.used_bytes) : UINT64_MAX;
}

static uint64_t watch(void)
{
    if (running_count == 0)
        return HP_NEVER;
    uint64_t room = room_for_copies(hp_current_usage());
    if (room == 0)
        hp_give_up_held_snapshots();
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_HELD; i++) {
        notice_end(&slots[i]);
        if (slots[i].stage == RUNNING)
            slots[i].job.status->heartbeat++;
    }
    pthread_mutex_unlock(&lock);
    return Py_MAX(Py_MIN(room / BYTES_PER_NS, CHILDS_WAIT_NS), 2 * HP_MILLISECOND);
}

static slot *take_slot(void)
{
    slot *found = NULL;
    was_used = true;
    pthread_mutex_lock(&lock);
    for (int i = 0; i < MOST_HELD && found == NULL; i++)
        if (slots[i].stage == FREE)
            (found = &slots[i])->stage = STARTING;
    pthread_mutex_unlock(&lock);
    return found;
}

/* To look for pages that forks leave out takes longer than the fork, and few processes ever have any. */
static void list_unforked_at_times(hp_unforked *unforked)
{
    static uint64_t has_none_until; /* the GIL guards it */
    unforked->is_listed = hp_monotonic_ns() < has_none_until;
    if (unforked->is_listed)
        return;
    hp_unforked_list(unforked);
    if (unforked->spans.count == 0)
        has_none_until = hp_monotonic_ns() + 10 * HP_SECOND;
}

int hp_held_start(const hp_job *job, const hp_held_names *names, double room)
{
    hp_usage usage = hp_current_usage();
    slot *held = (double)room_for_copies(usage) > room * (double)usage.rss_bytes ? take_slot() : NULL;
    if (held == NULL)
        return -1;
    held->job = *job;
    held->job.request.fd = -1;
    held->job.request.usage = usage;
    held->job.write_later = write_when_told;
    held->names = *names;
    list_unforked_at_times(&held->job.unforked);
    bool has_started = hp_job_start(&held->job, false, true) == 0, has_child = has_started && held->job.child != 0;
    hp_unforked_free(&held->job.unforked);
    if (has_started && !has_child)
        hp_job_end(&held->job);
    pthread_mutex_lock(&lock);
    held->stage = has_child ? RUNNING : FREE;
    running_count += has_child;
    pthread_mutex_unlock(&lock);
    if (!has_child)
        return -1;
    hp_watcher_add(watch);
    return (int)(held - slots);
}

static slot *lock_slot(int number)
{
    pthread_mutex_lock(&lock);
    return &slots[(unsigned)number % MOST_HELD];
}

void hp_held_write(int number, uint64_t max_bytes)
{
    slot *held = lock_slot(number);
    if (held->stage == RUNNING) {
        held->job.status->max_bytes = max_bytes;
        held->job.status->order = HP_WRITE;
        kill(held->job.child, WAKING_SIGNAL);
    }
    pthread_mutex_unlock(&lock);
}

hp_held_state hp_held_poll(int number)
{
    slot *held = lock_slot(number);
    notice_end(held);
    if (held->stage == RUNNING)
        held->state = (hp_held_state){.has_begun = held->job.status->has_begun};
    hp_held_state state = held->state;
    pthread_mutex_unlock(&lock);
    return state;
}

hp_held_state hp_held_end(int number)
{
    slot *held = lock_slot(number);
    end(held);
    hp_held_state state = held->state;
    held->stage = FREE;
    pthread_mutex_unlock(&lock);
    return state;
}

void hp_held_rest(void)
{
    if (running_count == 0)
        hp_watcher_remove(watch);
}

/* The children are the parent's. Another thread may have been ending one, so their shared pages are left alone. */
static void leave_to_parent(void)
{
    if (!was_used)
        return;
    was_used = false;
    pthread_mutex_init(&lock, NULL);
    running_count = 0;
    for (int i = 0; i < MOST_HELD; i++)
        if (slots[i].stage != FREE) /* a store would have the page copied */
            slots[i].stage = FREE;
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, leave_to_parent);
}
