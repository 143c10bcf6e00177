#include "sampler/sampler.h"

#include <pthread.h>

#include "recorder/recorder.h"
#include "sampler/lock.h"
#include "sampler/thread.h"

atomic_bool hp_tables_are_locked;
HP_THREAD_LOCAL int hp_lock_depth;

/* Most holders are done within a microsecond; a fork or a copy of the tables takes milliseconds. */
void hp_wait_for_tables(void)
{
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (unsigned tries = 0; hp_tables_are_locked || atomic_exchange(&hp_tables_are_locked, true); tries++)
        if (tries >= 4000)
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

void hp_sampler_hold(void)
{
    hp_lock_tables();
}

void hp_sampler_release(void)
{
    hp_recorder_leave_to_parent();
    hp_unlock_tables();
}

static void after_fork_in_child(void)
{
    hp_thread_is_new_process();
    hp_sampler_release();
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(hp_sampler_hold, hp_sampler_release, after_fork_in_child);
}
