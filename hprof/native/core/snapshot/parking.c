/* The snapshot lock, and the threads that wait for it or for the guard. */
#include "compat/gil.h"

#include "snapshot/parking.h"

#include <errno.h>

#include "base/self.h"
#include "os/threads.h"
#include "snapshot/pause.h"
#include "snapshot/snapshot.h"

#define MOST_PARKED (HP_IS_FREE_THREADED ? 2048 : 256)
#define IS_RELIED_ON ((uintptr_t)1)
#define NAP_NS 500000

/* What each parked thread holds. It can't leave while its entry has IS_RELIED_ON. */
static hp_parking parked[MOST_PARKED] HP_RESET_AT_FORK;
static HP_THREAD_LOCAL int park_depth, park_index;

static atomic_bool is_locked;
static HP_THREAD_LOCAL bool holds_lock;

static const void *held_by_caller(void)
{
    if (HP_IS_FREE_THREADED)
        return hp_caller_is_attached() ? PyThreadState_Get() : NULL;
    return hp_gil_of_caller();
}

void hp_snapshot_park(void)
{
    if (park_depth++ > 0)
        return;
    uintptr_t holding = (uintptr_t)held_by_caller();
    park_index = -1;
    for (int i = 0; holding != 0 && i < MOST_PARKED && park_index < 0; i++)
        if (atomic_compare_exchange_strong(&parked[i], &(uintptr_t){0}, holding))
            park_index = i;
}

void hp_snapshot_unpark(void)
{
    if (--park_depth > 0 || park_index < 0)
        return;
    int saved_errno = errno;
    while (!atomic_compare_exchange_strong(&parked[park_index], &(uintptr_t){parked[park_index] & ~IS_RELIED_ON}, 0))
        hp_nap(NAP_NS);
    errno = saved_errno;
}

bool hp_snapshot_lock(void)
{
    if (holds_lock)
        return false;
    hp_snapshot_park();
    while (atomic_exchange(&is_locked, true))
        hp_nap(NAP_NS);
    hp_snapshot_unpark();
    return holds_lock = true;
}

void hp_snapshot_unlock(void)
{
    holds_lock = false;
    is_locked = false;
}

hp_parking *hp_rely_on_parked(const void *holding)
{
    uintptr_t entry = (uintptr_t)holding;
    for (int i = 0; i < MOST_PARKED; i++)
        if (parked[i] == entry && atomic_compare_exchange_strong(&parked[i], &(uintptr_t){entry}, entry | IS_RELIED_ON))
            return &parked[i];
    return NULL;
}

void hp_release_parked(hp_parking *entry)
{
    *entry &= ~IS_RELIED_ON;
}

bool hp_lock_list_of_interpreters(void)
{
    for (uint64_t give_up = hp_monotonic_ns() + HP_DEFAULT_PATIENCE_NS; !hp_try_lock_interpreters(); hp_nap(NAP_NS))
        if (hp_monotonic_ns() >= give_up)
            return false;
    return true;
}

/* Another thread may have been taking a snapshot as this one forked. */
static void forget_other_threads(void)
{
    for (int i = 0; i < MOST_PARKED; i++)
        if (parked[i] != 0) /* a store would copy the page */
            parked[i] = park_depth > 0 && i == park_index ? parked[i] & ~IS_RELIED_ON : 0;
    is_locked = holds_lock;
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}
