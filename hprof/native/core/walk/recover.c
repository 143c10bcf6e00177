#include "walk/recover.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/sanitizers.h"
#include "base/self.h"
#include "os/borrowed_signals.h"

#define STALLED_SECONDS 3
#define JUMPED_BYTES (448 * 1024)

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
#define FAULT_SIGNALS (sizeof fault_signals / sizeof *fault_signals)

volatile uint64_t hp_heartbeat;
volatile bool hp_awaiting_output;

static HP_THREAD_LOCAL bool armed; /* on the one thread that may make attempts */
static bool is_child, hung, has_own_stack, has_watchdog;
static sigjmp_buf *volatile innermost;
static struct sigaction program_actions[FAULT_SIGNALS];
static sigset_t saved_mask;
static stack_t saved_stack;
static char handler_stack[64 * 1024];

static void on_fault(int number, siginfo_t *info, void *context)
{
    bool is_from_outside = info->si_code <= 0 && info->si_pid != getpid();
    if (armed && innermost != NULL && (is_child || !is_from_outside)) {
        hung = false;
        siglongjmp(*innermost, 1);
    }
    if (armed && is_child)
        _exit(EFAULT);
    /* The program's own. A virtual machine in it may fault on purpose, again and again. */
    for (size_t i = 0; i < FAULT_SIGNALS; i++)
        if (fault_signals[i] == number)
            hp_pass_on_signal(&program_actions[i], number, info, context);
}

static void on_second(int number)
{
    static uint64_t last_heartbeat;
    static int stalled_seconds;
    (void)number;
    stalled_seconds = hp_heartbeat == last_heartbeat && !hp_awaiting_output ? stalled_seconds + 1 : 0;
    last_heartbeat = hp_heartbeat;
    if (stalled_seconds < STALLED_SECONDS)
        return;
    if (innermost == NULL)
        _exit(ETIMEDOUT);
    stalled_seconds = 0;
    hung = true;
    siglongjmp(*innermost, 1);
}

void hp_recovery_use_own_stack(void)
{
    has_own_stack = sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, &saved_stack) == 0;
}

void hp_recovery_start_watchdog(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_second, .sa_flags = SA_RESTART | SA_NODEFER}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_interval.tv_sec = 1, .it_value.tv_sec = 1}, NULL);
    has_watchdog = true;
}

/* SA_NODEFER throughout: a jump out of a handler then needs no signal mask to be saved and restored. */
void hp_recovery_begin(bool in_child)
{
    armed = true;
    is_child = in_child;
    innermost = NULL;
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < FAULT_SIGNALS; i++) {
        hp_borrow_signal(fault_signals[i], on_fault, &program_actions[i]);
        sigaddset(&wanted, fault_signals[i]);
    }
    if (has_watchdog)
        sigaddset(&wanted, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &saved_mask);
}

void hp_recovery_end(void)
{
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    for (size_t i = 0; i < FAULT_SIGNALS; i++)
        hp_return_signal(fault_signals[i], on_fault, &program_actions[i]);
    if (has_own_stack)
        sigaltstack(&saved_stack, NULL);
    armed = has_own_stack = false;
}

bool hp_attempt(void (*work)(void *context), void *context)
{
    if (!armed) {
        work(context);
        return true;
    }
    sigjmp_buf here, *outer = innermost;
    /* TSan blocks every signal in a handler, whatever its flags, so there the jump has to restore the mask. */
    if (sigsetjmp(here, HP_HAS_THREAD_SANITIZER) != 0) {
        /* After a jump from the handler's stack, ASan still guards the frames that were left. */
        HP_ALLOW((void *)((uintptr_t)__builtin_frame_address(0) - JUMPED_BYTES), JUMPED_BYTES);
        innermost = outer;
        return false;
    }
    innermost = &here;
    work(context);
    innermost = outer;
    return true;
}

void hp_give_up(void)
{
    hung = false;
    siglongjmp(*innermost, 1);
}

bool hp_attempt_hung(void)
{
    return hung;
}
