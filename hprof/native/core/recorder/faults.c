#include "recorder/faults.h"

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>

#include "base/counters.h"
#include "os/disk.h"

HP_COUNTER(lost, "recorder.file_lost")

static void *_Atomic guarded;
static size_t guarded_size;
static struct sigaction before_fault;
static bool can_ask, is_lost;

static void on_fault(int number, siginfo_t *details, void *context)
{
    int saved_errno = errno;
    void *mapping = guarded;
    bool is_fault = details->si_code > 0;
    if (is_fault && mapping != NULL && (uintptr_t)details->si_addr - (uintptr_t)mapping < guarded_size &&
        mmap(mapping, guarded_size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            mapping) {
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
void hp_faults_guard(void *mapping, size_t size)
{
    static bool is_handled;
    guarded_size = size;
    guarded = mapping;
    is_lost = false;
    if (mapping == NULL)
        return;
    int error = hp_prepare_for_stores(mapping, 1);
    can_ask = error == 0 || error == EFAULT;
    if (!can_ask && !is_handled) {
        struct sigaction action = {.sa_sigaction = on_fault,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
        is_handled = sigaction(SIGBUS, &action, &before_fault) == 0;
    }
}

bool hp_faults_allow(const void *start, size_t size)
{
    int saved_errno = errno;
    int error = can_ask && !is_lost ? hp_prepare_for_stores(start, size) : 0;
    /* Any other failure is a lack of memory, which a plain store meets in the kernel's usual way. */
    if (error == EFAULT || error == EHWPOISON) {
        is_lost = true;
        hp_count(&lost, 1);
    }
    errno = saved_errno;
    return !is_lost;
}
