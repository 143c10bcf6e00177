/* Pauses a free-threaded interpreter, thread by thread: see compat/thread_states.h. */
#include "compat/gil.h"

#include <pthread.h>
#include <stdatomic.h>

#include "compat/thread_states.h"
#include "os/threads.h"
#include "snapshot/parking.h"
#include "snapshot/pause.h"

#if HP_IS_FREE_THREADED
#define MOST_THREADS 16384
#define LOOK_NS 50000
/* A thread that has slept so long on its way to a safe point may be waiting for the list's lock. */
#define LONGEST_SLEEP_NS (2 * HP_MILLISECOND)

/* In the order of the interpreters' lists, which stand still while `has_list_lock` is set. */
static struct entry {
    PyThreadState *thread;
    pid_t id;
    enum { RUNNING, KEPT_DETACHED, PARKED, STILL } stage;
    hp_parking *parking;
    bool was_attached, is_asked;
    uint64_t first_cpu_ns, cpu_ns, cpu_changed_ns; /* the last two as of the latest look */
} threads[MOST_THREADS];
static int thread_count;
static atomic_bool has_list_lock;
static bool is_list_cut;
static pthread_t pauser;

static void list_threads(void)
{
    thread_count = is_list_cut = 0;
    for (PyInterpreterState *each = PyInterpreterState_Head(); each != NULL; each = each->next)
        for (PyThreadState *thread = each->threads.head; thread != NULL; thread = thread->next)
            if (!(is_list_cut = thread_count == MOST_THREADS))
                threads[thread_count++] = (struct entry){thread, .id = (pid_t)thread->native_thread_id};
}

/* Whether an attached thread has got to where it needs the list's lock to go on. */
static bool waits_for_list(struct entry *each)
{
    const struct _stoptheworld_state *pause = hp_pause_made_by(each->thread);
    if (pause != NULL)
        return hp_pause_is_incomplete(pause);
    if (each->is_asked)
        return !hp_has_stop_request(each->thread) || hp_thread_is_ending(each->thread);
    hp_request_stop(each->thread, each->is_asked = true);
    return false;
}

static void advance(struct entry *each)
{
    if (hp_thread_is_held(each->thread)) {
        each->stage = STILL;
    } else if (hp_keep_thread_detached(each->thread)) {
        each->stage = KEPT_DETACHED;
    } else if (hp_thread_is_attached(each->thread)) {
        each->was_attached = true;
        if (each->thread == PyThreadState_GetUnchecked() || waits_for_list(each))
            each->stage = STILL;
        else if ((each->parking = hp_rely_on_parked(each->thread)) != NULL)
            each->stage = PARKED;
    }
}

typedef enum { YIELDING, STUCK, UNYIELDING } progress;

static progress progress_of(struct entry *each, uint64_t patience_ns)
{
    uint64_t cpu_ns = hp_thread_cpu_ns(each->id), now = hp_monotonic_ns();
    if (each->cpu_changed_ns == 0)
        each->first_cpu_ns = cpu_ns;
    if (each->cpu_changed_ns == 0 || cpu_ns != each->cpu_ns)
        each->cpu_ns = cpu_ns, each->cpu_changed_ns = now;
    if (cpu_ns > each->first_cpu_ns + patience_ns)
        return UNYIELDING;
    return now > each->cpu_changed_ns + LONGEST_SLEEP_NS && hp_thread_is_asleep(each->id) ? STUCK : YIELDING;
}

/* Waits until each thread is paused or has used up its patience. False if one is stuck before `give_up`. */
static bool await_threads(uint64_t patience_ns, uint64_t give_up)
{
    for (;; hp_nap(LOOK_NS)) {
        int counts[UNYIELDING + 1] = {0};
        for (struct entry *each = threads; each < threads + thread_count; each++) {
            if (each->stage == RUNNING)
                advance(each);
            if (each->stage == RUNNING)
                counts[progress_of(each, patience_ns)]++;
        }
        if (counts[YIELDING] + counts[STUCK] == 0 || hp_monotonic_ns() > give_up)
            return true;
        if (counts[YIELDING] == 0)
            return false;
    }
}

/* The list's lock may be the caller's own, or that of a thread that waits for us. Then no thread is touched. */
static bool is_alone(void)
{
    PyThreadState *caller = PyThreadState_GetUnchecked();
    if (caller == NULL || PyInterpreterState_Head() != hp_found.main)
        return false;
    const struct _stoptheworld_state *pause = hp_pause_made_by(caller);
    return pause ? pause->world_stopped : caller->prev == NULL && caller->next == NULL;
}

bool hp_pause_interpreters(uint64_t patience_ns)
{
    uint64_t give_up = hp_monotonic_ns() + Py_MAX(HP_LONGEST_WAIT_NS, patience_ns);
    for (;; hp_nap(LOOK_NS)) {
        thread_count = 0;
        pauser = pthread_self();
        if (!(has_list_lock = hp_lock_list_of_interpreters()))
            return is_alone();
        list_threads();
        if (await_threads(patience_ns ? patience_ns : HP_DEFAULT_PATIENCE_NS, give_up))
            return !is_list_cut && hp_unyielding_holder(0) == 0;
        hp_resume_interpreters();
    }
}

void hp_resume_interpreters(void)
{
    for (struct entry *each = threads; each < threads + thread_count; each++) {
        if (each->is_asked)
            hp_request_stop(each->thread, false);
        if (each->stage == KEPT_DETACHED)
            hp_let_thread_attach(each->thread);
        else if (each->stage == PARKED)
            hp_release_parked(each->parking);
    }
    if (atomic_exchange(&has_list_lock, false))
        hp_unlock_interpreters();
}

/* A thread that is kept detached goes on running C, and may fork. The thread that paused it is not in the child. */
static void end_pause_in_child(void)
{
    if (!has_list_lock || pthread_equal(pauser, pthread_self()))
        return;
    for (struct entry *each = threads; each < threads + thread_count; each++)
        if (each->stage == KEPT_DETACHED || each->stage == RUNNING)
            hp_forget_kept_thread(each->thread);
    hp_forget_list_lock();
    has_list_lock = false;
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, end_pause_in_child);
}

int hp_unyielding_holder(int index)
{
    for (int i = 0; i < thread_count; i++)
        if (threads[i].stage == RUNNING && index-- == 0)
            return threads[i].id;
    return 0;
}

bool hp_held_a_gil(unsigned long thread_id)
{
    for (int i = 0; i < thread_count; i++)
        if (threads[i].id == (pid_t)thread_id && threads[i].was_attached)
            return true;
    return false;
}
#endif
