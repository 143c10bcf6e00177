#include "compat/gil.h"

#include "service/pause.h"

#include "base/clock.h"
#include "base/self.h"
#include "service/pump.h"
#include "service/thread.h"

static HP_THREAD_LOCAL int own_pauses;

int hp_pauses_of_caller(void)
{
    return own_pauses;
}

static PyThreadState *release_gil(void)
{
    return hp_gil_of_caller() != NULL ? PyEval_SaveThread() : NULL;
}

static void take_gil_back(PyThreadState *released)
{
    if (released != NULL)
        PyEval_RestoreThread(released);
}

/* Either thread may need the GIL to finish its work. */
bool hp_pause_threads(void)
{
    own_pauses++;
    hp_thread_pause(&hp_pump);
    hp_thread_pause(&hp_watcher);
    PyThreadState *released = release_gil();
    bool are_gone = hp_pump_await_end();
    /* The pump's last round may have been busy with the watcher, so the watcher comes second. */
    are_gone &= hp_thread_await_end(&hp_watcher, hp_monotonic_ns() + 10 * HP_SECOND);
    take_gil_back(released);
    return are_gone && !hp_thread_has_retired(&hp_pump);
}

void hp_resume_threads(void)
{
    own_pauses--;
    hp_thread_resume(&hp_watcher);
    hp_thread_resume(&hp_pump);
    if (hp_pump_is_preparing()) {
        PyThreadState *released = release_gil();
        hp_pump_await_preparation();
        take_gil_back(released);
    }
}
