/* Stops running threads in a signal handler. The signal is one that the program does not use, and it has
 * our handler only for the length of one snapshot. */
#include "snapshot/pause.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

#include "os/threads.h"
#include "service/service.h"

#define MAX_STOPPED 4096

static int stop_signal;
static _Atomic uint32_t must_wait;
static int stopped[MAX_STOPPED], stopped_count;

static void wait_for_release(int number)
{
    (void)number;
    int saved_errno = errno;
    while (must_wait)
        hp_futex_wait(&must_wait, 1, HP_NEVER);
    errno = saved_errno;
}

static bool borrow_signal(void)
{
    struct sigaction action = {.sa_handler = wait_for_release, .sa_flags = SA_RESTART | SA_ONSTACK}, old;
    sigfillset(&action.sa_mask);
    for (int number = SIGRTMAX - 3; stop_signal == 0 && number > SIGRTMIN; number--)
        if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL && sigaction(number, &action, NULL) == 0) {
            stop_signal = number;
            must_wait = 1;
        }
    return stop_signal != 0;
}

static void stop(int thread_id)
{
    for (int i = 0; i < stopped_count; i++)
        if (stopped[i] == thread_id)
            return;
    if (stopped_count < MAX_STOPPED && !hp_thread_is_asleep(thread_id) && borrow_signal()) {
        stopped[stopped_count++] = thread_id;
        hp_signal_thread(thread_id, stop_signal);
    }
}

static void stop_if_other(pid_t thread_id, void *caller)
{
    if (thread_id != *(pid_t *)caller && !hp_is_own_thread(thread_id))
        stop(thread_id);
}

void hp_stop_threads(bool all)
{
    for (int i = 0; hp_unyielding_holder(i) != 0; i++)
        stop(hp_unyielding_holder(i));
    if (all)
        hp_each_thread(stop_if_other, &(pid_t){hp_kernel_thread_id()});
}

void hp_release_threads(void)
{
    if (stop_signal == 0)
        return;
    /* Ignoring a signal discards it where it is still pending; by default it would end the process. */
    sigaction(stop_signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(stop_signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    stop_signal = stopped_count = 0;
    must_wait = 0;
    hp_futex_wake(&must_wait, INT32_MAX);
}
