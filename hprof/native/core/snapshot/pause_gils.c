/* A GIL is taken by holding its mutex while it is free. That needs no thread state and no allocation. */
#include "compat/gil.h"

#include "os/threads.h"
#include "snapshot/parking.h"
#include "snapshot/pause.h"

#if !HP_IS_FREE_THREADED
#define MAX_GILS 256

static struct taken {
    hp_gil *gil;
    hp_parking *parking;        /* the entry that is relied on; else the mutex is held */
    unsigned long holder;       /* the kernel id of the thread that had the GIL, or 0 */
    uint64_t cpu_at_first;      /* the holder's */
    bool is_unyielding;
    bool is_ending; /* its interpreter may be freed, GIL and all, without taking it again */
} taken[MAX_GILS];
static int taken_count;
static unsigned long caller_with_gil;
static bool has_list_lock;

/* With the GIL's mutex held: meanwhile a holder can't let go of the GIL, or free its thread state. */
static bool settle(struct taken *entry, uint64_t patience_ns, uint64_t give_up)
{
    PyThreadState *holder = hp_gil_holder(entry->gil);
    if (holder == NULL) {
        hp_gil_note_switch(entry->gil);
        return true;
    }
    if (holder->native_thread_id != entry->holder) {
        entry->holder = holder->native_thread_id;
        entry->cpu_at_first = hp_thread_cpu_ns((pid_t)entry->holder);
    }
    entry->parking = hp_rely_on_parked(entry->gil);
    entry->is_unyielding =
        !entry->parking &&
        (hp_monotonic_ns() > give_up || hp_thread_cpu_ns((pid_t)entry->holder) > entry->cpu_at_first + patience_ns);
    hp_gil_request_drop(holder, !entry->parking && !entry->is_unyielding);
    return entry->parking || entry->is_unyielding;
}

/* Waits for a moment at most. */
static bool try_to_take(struct taken *entry, uint64_t patience_ns, uint64_t give_up)
{
    hp_gil *gil = entry->gil;
    pthread_mutex_lock(&gil->mutex);
    bool is_settled = settle(entry, patience_ns, give_up);
    if (!is_settled) {
        uint64_t until = hp_monotonic_ns() + HP_MILLISECOND;
        pthread_cond_timedwait(&gil->cond, &gil->mutex,
                               &(struct timespec){(time_t)(until / HP_SECOND), (long)(until % HP_SECOND)});
        is_settled = settle(entry, patience_ns, give_up);
    }
    if (!is_settled || entry->parking != NULL)
        pthread_mutex_unlock(&gil->mutex);
    return is_settled;
}

static void give_back(int index)
{
    struct taken entry = taken[index];
    taken[index] = taken[--taken_count];
    if (entry.parking == NULL)
        pthread_mutex_unlock(&entry.gil->mutex);
    pthread_cond_signal(&entry.gil->cond); /* we may have had a wake-up that was meant for another */
    if (entry.parking != NULL)
        hp_release_parked(entry.parking);
}

static bool is_wanted(PyInterpreterState *interpreter, const hp_gil *own)
{
    const hp_gil *gil = hp_gil_of(interpreter);
    for (int i = 0; i < taken_count; i++)
        if (taken[i].gil == gil)
            return false;
    return gil != NULL && gil != own;
}

/* The main interpreter comes first. */
static PyInterpreterState *next_to_pause(const hp_gil *own)
{
    PyInterpreterState *next = PyInterpreterState_Main();
    if (next != NULL && !is_wanted(next, own))
        for (next = PyInterpreterState_Head(); next != NULL && !is_wanted(next, own);)
            next = next->next;
    return next;
}

/* A lock that stays taken is the caller's own, or its holder waits for us: the list stands still either way. */
static void lock_list(void)
{
    has_list_lock = hp_lock_list_of_interpreters();
}

/* A GIL's holder may need the list before it gets to a safe point. */
static void let_list_change(void)
{
    if (!has_list_lock)
        return;
    for (int i = taken_count; i-- > 0;)
        if (taken[i].is_ending)
            give_back(i);
    hp_unlock_interpreters();
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    lock_list();
}

bool hp_pause_interpreters(uint64_t patience_ns)
{
    hp_gil *own = hp_gil_of_caller();
    caller_with_gil = own ? (unsigned long)hp_kernel_thread_id() : 0;
    uint64_t give_up = hp_monotonic_ns() + Py_MAX(HP_LONGEST_WAIT_NS, patience_ns);
    taken_count = 0;
    lock_list();
    struct taken entry = {0};
    for (PyInterpreterState *next; taken_count < MAX_GILS && (next = next_to_pause(own)) != NULL;) {
        if (entry.gil != hp_gil_of(next))
            entry = (struct taken){.gil = hp_gil_of(next)};
        if (try_to_take(&entry, patience_ns ? patience_ns : HP_DEFAULT_PATIENCE_NS, give_up)) {
            entry.is_ending = next->finalizing && next != PyInterpreterState_Main();
            taken[taken_count++] = entry;
            entry.gil = NULL;
        } else {
            let_list_change();
        }
    }
    bool is_safe = true;
    for (int i = 0; i < taken_count; i++)
        is_safe &= !taken[i].is_unyielding;
    return is_safe;
}

void hp_resume_interpreters(void)
{
    while (taken_count > 0)
        give_back(taken_count - 1);
    if (has_list_lock)
        hp_unlock_interpreters();
}

int hp_unyielding_holder(int index)
{
    for (int i = 0; i < taken_count; i++)
        if (taken[i].is_unyielding && index-- == 0)
            return (int)taken[i].holder;
    return 0;
}

bool hp_held_a_gil(unsigned long thread_id)
{
    for (int i = 0; i < taken_count; i++)
        if (taken[i].holder == thread_id)
            return true;
    return thread_id == caller_with_gil;
}
#endif
