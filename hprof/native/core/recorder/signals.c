#include "recorder/signals.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/counters.h"

HP_COUNTER(lost, "recorder.file_lost")

static void *_Atomic guarded;
static size_t guarded_size;
static struct sigaction before_fault;

static char doomed_path[PATH_MAX];
static _Atomic pid_t doomed_owner;

static void on_fault(int number, siginfo_t *details, void *context)
{
    int saved_errno = errno;
    void *mapping = guarded;
    bool is_fault = details->si_code > 0;
    if (is_fault && mapping != NULL && (uintptr_t)details->si_addr - (uintptr_t)mapping < guarded_size &&
        mmap(mapping, guarded_size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == mapping) {
        hp_count(&lost, 1);
    } else if (before_fault.sa_handler == SIG_DFL || (before_fault.sa_handler == SIG_IGN && is_fault)) {
        signal(number, SIG_DFL);
        if (!is_fault) /* a fault comes again by itself */
            raise(number);
    } else if (before_fault.sa_flags & SA_SIGINFO) {
        before_fault.sa_sigaction(number, details, context);
    } else if (before_fault.sa_handler != SIG_IGN) {
        before_fault.sa_handler(number);
    }
    errno = saved_errno;
}

/* The handler is set once and stays: one that came later may call it, and must not be called by it. */
void hp_survive_faults_in(void *mapping, size_t size)
{
    static bool is_handled;
    guarded_size = size;
    guarded = mapping;
    if (mapping != NULL && !is_handled) {
        struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
        is_handled = sigaction(SIGBUS, &action, &before_fault) == 0;
    }
}

/* A handler that came later may call this one as the previous. It would not have called the default. */
static void on_termination(int number)
{
    struct sigaction current;
    if (sigaction(number, NULL, &current) != 0 || current.sa_handler != on_termination)
        return;
    if (doomed_owner == getpid())
        unlink(doomed_path);
    signal(number, SIG_DFL);
    raise(number);
}

void hp_remove_on_termination(const char *path)
{
    /* The first process of a container is not ended by a signal that it has no handler for. */
    bool is_wanted = path != NULL && strlen(path) < sizeof doomed_path && getpid() != 1;
    struct sigaction current;
    doomed_owner = 0;
    if (sigaction(SIGTERM, NULL, &current) != 0)
        return;
    if (is_wanted) {
        strcpy(doomed_path, path);
        doomed_owner = getpid();
    }
    if (current.sa_handler == (is_wanted ? SIG_DFL : on_termination))
        sigaction(SIGTERM, &(struct sigaction){.sa_handler = is_wanted ? on_termination : SIG_DFL, .sa_flags = SA_NODEFER}, NULL);
}
