/* A GIL is taken by holding its mutex while it is free. That needs no thread state and no allocation. */
#include "compat/gil.h"

#include "snapshot/pause.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/self.h"
#include "snapshot/snapshot.h"

#define MAX_GILS 256
#define DEFAULT_PATIENCE (250 * HP_MILLISECOND)
#define LONGEST_WAIT (5 * HP_SECOND) /* for a holder that sleeps, or gets no CPU */
#define IS_RELIED_ON ((uintptr_t)1)

/* The GILs whose holders wait in a hook. A holder can't leave while its entry has IS_RELIED_ON. */
static _Atomic uintptr_t parked[MAX_GILS];
static HP_THREAD_LOCAL int park_depth, park_index;

static atomic_bool turn_is_taken;
static HP_THREAD_LOCAL bool has_turn;

static struct taken {
    hp_gil *gil;
    _Atomic uintptr_t *parking; /* the entry that is relied on; else the mutex is held */
    unsigned long holder;       /* the kernel id of the thread that had the GIL, or 0 */
    bool is_stubborn;
} taken[MAX_GILS];
static int taken_count;
static unsigned long caller_with_gil;

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

void hp_snapshot_park(void)
{
    if (park_depth++ > 0)
        return;
    uintptr_t gil = (uintptr_t)hp_gil_of_caller();
    park_index = -1;
    for (int i = 0; gil != 0 && i < MAX_GILS && park_index < 0; i++)
        if (atomic_compare_exchange_strong(&parked[i], &(uintptr_t){0}, gil))
            park_index = i;
}

void hp_snapshot_unpark(void)
{
    if (--park_depth > 0 || park_index < 0)
        return;
    int saved_errno = errno;
    while (!atomic_compare_exchange_strong(&parked[park_index], &(uintptr_t){parked[park_index] & ~IS_RELIED_ON}, 0))
        nap();
    errno = saved_errno;
}

bool hp_take_turn(void)
{
    if (has_turn)
        return false;
    hp_snapshot_park();
    while (atomic_exchange(&turn_is_taken, true))
        nap();
    hp_snapshot_unpark();
    return has_turn = true;
}

void hp_end_turn(void)
{
    has_turn = false;
    turn_is_taken = false;
}

static _Atomic uintptr_t *rely_on_parked(hp_gil *gil)
{
    for (int i = 0; i < MAX_GILS; i++)
        if (parked[i] == (uintptr_t)gil &&
            atomic_compare_exchange_strong(&parked[i], &(uintptr_t){(uintptr_t)gil}, (uintptr_t)gil | IS_RELIED_ON))
            return &parked[i];
    return NULL;
}

static uint64_t cpu_time_of(unsigned long thread_id)
{
    struct timespec time = {0};
    clock_gettime((clockid_t)(~(unsigned)thread_id << 3 | 6), &time); /* the kernel's id for a thread's clock */
    return (uint64_t)time.tv_sec * HP_SECOND + (uint64_t)time.tv_nsec;
}

/* A holder can't let go of the GIL, or free its thread state, while we hold the mutex. */
static struct taken take(hp_gil *gil, uint64_t patience_ns)
{
    struct taken result = {.gil = gil};
    uint64_t give_up = hp_monotonic_ns() + Py_MAX(LONGEST_WAIT, patience_ns), cpu_at_first = 0;
    pthread_mutex_lock(&gil->mutex);
    for (PyThreadState *holder; (holder = hp_gil_holder(gil)) != NULL;) {
        if (holder->native_thread_id != result.holder)
            cpu_at_first = cpu_time_of(result.holder = holder->native_thread_id);
        result.parking = rely_on_parked(gil);
        uint64_t now = hp_monotonic_ns();
        result.is_stubborn = !result.parking && (now > give_up || cpu_time_of(result.holder) > cpu_at_first + patience_ns);
        hp_gil_request_drop(holder, !result.parking && !result.is_stubborn);
        if (result.parking != NULL)
            pthread_mutex_unlock(&gil->mutex);
        if (result.parking != NULL || result.is_stubborn)
            return result;
        now += HP_MILLISECOND;
        pthread_cond_timedwait(&gil->cond, &gil->mutex, &(struct timespec){(time_t)(now / HP_SECOND), (long)(now % HP_SECOND)});
    }
    hp_gil_note_switch(gil);
    return result;
}

static bool is_taken(const hp_gil *gil)
{
    for (int i = 0; i < taken_count; i++)
        if (taken[i].gil == gil)
            return true;
    return false;
}

bool hp_pause_interpreters(uint64_t patience_ns)
{
    hp_gil *own = hp_gil_of_caller();
    caller_with_gil = own ? (unsigned long)syscall(SYS_gettid) : 0;
    bool is_safe = true;
    taken_count = 0;
    /* The main interpreter comes first. The list is read anew after each wait, in which it may change. */
    for (PyInterpreterState *next = PyInterpreterState_Main(); next != NULL && taken_count < MAX_GILS;) {
        hp_gil *gil = hp_gil_of(next);
        if (gil != NULL && gil != own && !is_taken(gil)) {
            taken[taken_count] = take(gil, patience_ns ? patience_ns : DEFAULT_PATIENCE);
            is_safe &= !taken[taken_count++].is_stubborn;
        }
        for (next = PyInterpreterState_Head(); next != NULL; next = next->next)
            if ((gil = hp_gil_of(next)) != NULL && gil != own && !is_taken(gil))
                break;
    }
    return is_safe;
}

void hp_resume_interpreters(void)
{
    while (taken_count > 0) {
        struct taken *last = &taken[--taken_count];
        if (last->parking != NULL)
            *last->parking = (uintptr_t)last->gil;
        else
            pthread_mutex_unlock(&last->gil->mutex);
        pthread_cond_signal(&last->gil->cond); /* we may have had a wake-up that was meant for another */
    }
}

int hp_stubborn_holder(int index)
{
    for (int i = 0; i < taken_count; i++)
        if (taken[i].is_stubborn && index-- == 0)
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

/* Another thread may have been taking a snapshot as this one forked. */
static void forget_other_threads(void)
{
    for (int i = 0; i < MAX_GILS; i++)
        parked[i] = park_depth > 0 && i == park_index ? parked[i] & ~IS_RELIED_ON : 0;
    turn_is_taken = has_turn;
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}
