#include "compat/gil.h"

#include "service/pause.h"

#include "base/clock.h"
#include "base/self.h"
#include "compat/threads.h"
#include "service/pump.h"
#include "service/thread.h"
#include "service/watcher.h"

static HP_THREAD_LOCAL int own_pauses;
static HP_THREAD_LOCAL int own_holds; /* those of its pauses in which the watcher is only held */

int hp_pauses_of_caller(void)
{
    return own_pauses;
}

void hp_pauses_begin_in_child(void)
{
    own_holds = 0;
    hp_thread_forget(&hp_pump, own_pauses);
    hp_thread_forget(&hp_watcher, own_pauses);
}

static PyThreadState *release_gil(void)
{
    return hp_caller_is_attached() ? PyEval_SaveThread() : NULL;
}

static void take_gil_back(PyThreadState *released)
{
    if (released != NULL)
        PyEval_RestoreThread(released);
}

/* Either thread may need the GIL to finish its work. */
static bool pause_threads(bool watcher_stays)
{
    own_pauses++;
    own_holds += watcher_stays;
    hp_thread_pause(&hp_pump);
    if (!watcher_stays)
        hp_thread_pause(&hp_watcher);
    PyThreadState *released = release_gil();
    bool are_gone = hp_pump_await_end();
    /* The pump's last round may have been busy with the watcher, so the watcher comes second. */
    uint64_t deadline = hp_monotonic_ns() + 10 * HP_SECOND;
    are_gone &= watcher_stays ? hp_watcher_hold(deadline) : hp_thread_await_end(&hp_watcher, deadline);
    take_gil_back(released);
    return are_gone && !hp_thread_has_retired(&hp_pump);
}

bool hp_pause_threads(void)
{
    return pause_threads(false);
}

bool hp_pause_threads_for_fork(void)
{
    return pause_threads(!hp_fork_counts_threads());
}

void hp_resume_threads(void)
{
    own_pauses--;
    if (own_holds > 0) {
        own_holds--;
        hp_watcher_release();
    } else {
        hp_thread_resume(&hp_watcher);
    }
    hp_thread_resume(&hp_pump);
    if (hp_pump_is_preparing()) {
        PyThreadState *released = release_gil();
        hp_pump_await_preparation();
        take_gil_back(released);
    }
}
