#include "compat/threads.h"

#include "guard/action.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error_stream.h"
#include "base/self.h"
#include "recorder/recorder.h"
#include "sampler/sampler.h"
#include "service/service.h"

/* Bounded, because the plugin may need a lock that the main thread holds. */
#define LONGEST_WAIT_NS (2 * HP_SECOND)

static atomic_bool has_listener, is_asked;
static _Atomic uint64_t wait_until_ns;
static atomic_ulong thread_to_raise_in;

void hp_say(const char *format, ...)
{
    static char line[PATH_MAX + 512] = "hprof: ";
    size_t start = strlen("hprof: ");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + start, sizeof line - start - 1, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length++] = '\n';
    struct pollfd error_stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (hp_has_stderr() && poll(&error_stream, 1, 0) == 1 && error_stream.revents == POLLOUT) {
        ssize_t written = write(STDERR_FILENO, line, length);
        (void)written;
    }
}

bool hp_awaits_python(void)
{
    return hp_monotonic_ns() < wait_until_ns;
}

static int wait_for_pump(void *Py_UNUSED(unused))
{
    if (hp_own_code || hp_interpreter_is_ending()) /* this thread may be the one that the pump waits for */
        return 0;
    Py_BEGIN_ALLOW_THREADS
    while (hp_awaits_python())
        nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
    Py_END_ALLOW_THREADS
    return 0;
}

void hp_ask_for_python(void)
{
    is_asked = true;
    if ((has_listener || thread_to_raise_in) && !hp_interpreter_is_ending()) {
        wait_until_ns = hp_monotonic_ns() + LONGEST_WAIT_NS;
        Py_AddPendingCall(wait_for_pump, NULL); /* it needs no GIL, and allocates nothing */
    }
    hp_pump_wake();
}

void hp_set_listening(bool is_listening)
{
    has_listener = is_listening;
}

bool hp_python_work_begins(void)
{
    return atomic_exchange(&is_asked, false);
}

void hp_python_work_ends(void)
{
    unsigned long thread = atomic_exchange(&thread_to_raise_in, 0);
    /* A thread that Python does not know can't be interrupted. */
    if (thread != 0 && PyThreadState_SetAsyncExc(thread, PyExc_MemoryError) == 0)
        PyThreadState_SetAsyncExc(_PyRuntime.main_thread, PyExc_MemoryError);
    if (!is_asked)
        wait_until_ns = 0;
}

void hp_raise_soon(unsigned long thread)
{
    thread_to_raise_in = thread;
    if (thread != 0)
        hp_ask_for_python();
}

void hp_exit_now(void)
{
    hp_say("exiting with status %d, as oom.action is \"exit\"", HP_EXIT_STATUS);
    hp_sampler_hold();
    hp_recorder_close_for_memory(HP_EXIT_STATUS);
    _exit(HP_EXIT_STATUS);
}

void hp_action_forget(void)
{
    is_asked = false;
    wait_until_ns = thread_to_raise_in = 0;
}
