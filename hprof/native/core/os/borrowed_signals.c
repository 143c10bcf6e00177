#include "os/borrowed_signals.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

static atomic_uint borrowings; /* orders the writing of `theirs` before a handler's reading, on any thread */

void hp_borrow_signal(int number, hp_signal_handler *ours, struct sigaction *theirs)
{
    struct sigaction action = {.sa_sigaction = ours, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER}, present;
    /* Ours is still there in a process that another thread forked while the signal was borrowed. */
    if (sigaction(number, NULL, &present) == 0 && present.sa_sigaction != ours)
        *theirs = present;
    borrowings++;
    sigaction(number, &action, NULL);
}

void hp_return_signal(int number, hp_signal_handler *ours, const struct sigaction *theirs)
{
    struct sigaction present;
    if (sigaction(number, NULL, &present) == 0 && present.sa_sigaction == ours)
        sigaction(number, theirs, NULL);
}

void hp_pass_on_signal(const struct sigaction *theirs, int number, siginfo_t *info, void *context)
{
    (void)atomic_load(&borrowings);
    bool was_sent = info->si_code <= 0;
    if (theirs->sa_handler == SIG_IGN && was_sent)
        return;
    bool has_handler = theirs->sa_handler != SIG_DFL && theirs->sa_handler != SIG_IGN;
    if (!has_handler || theirs->sa_flags & SA_RESETHAND)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (has_handler && theirs->sa_flags & SA_SIGINFO)
        theirs->sa_sigaction(number, info, context);
    else if (has_handler)
        theirs->sa_handler(number);
    else if (was_sent || number == SIGSYS || number == SIGTRAP) /* any other instruction faults again */
        raise(number);
}
