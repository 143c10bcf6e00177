#include "service/fork.h"

#include "base/clock.h"
#include "base/self.h"
#include "compat/control_lock.h"
#include "compat/gil.h"
#include "compat/threads.h"
#include "os/threads.h"
#include "service/child.h"
#include "service/pause.h"
#include "service/pump.h"
#include "service/thread.h"

/* As long as a plugin or another thread may keep a fork, or the news of one, waiting. */
#define PATIENCE_NS HP_SECOND

/* The child's fork handler sets it; after that it changes under the GIL. */
static _Atomic enum {
    HEARD,
    NEW,     /* no Python has run here yet, and our threads have not started */
    UNHEARD, /* the core carries on alone */
    TELLING
} news;

static PyObject *_Atomic listener; /* changed under the GIL */
static bool tells_at_once;
static atomic_int foreign_forks;
static atomic_bool is_call_pending;

/* The fork that this thread is making, or that made its process. */
static HP_THREAD_LOCAL struct {
    pid_t parent;
    bool is_for_exec;   /* made by a call that starts a program, as for a `preexec_fn` of subprocess */
    bool is_foreign;    /* our threads were not ended for it */
    bool holds_gil;
    bool is_ours;       /* made in the middle of hprof's own code, which goes on in the child */
    bool is_secondary;  /* the child ends with this thread, and runs no exit handler */
    bool is_telling;
} own;

static int tell(void)
{
    news = TELLING;
    own.is_telling = true;
    PyObject *function = Py_XNewRef(listener);
    PyObject *flags[] = {own.is_secondary ? Py_True : Py_False, own.is_ours ? Py_True : Py_False};
    PyObject *result = function ? PyObject_Vectorcall(function, flags, 2, NULL) : NULL;
    int status = function && !result ? -1 : 0;
    own.is_telling = own.is_secondary = own.is_ours = false;
    news = HEARD;
    Py_XDECREF(function);
    Py_XDECREF(result);
    return status;
}

static void start_threads(void)
{
    hp_thread_want(&hp_watcher, hp_watcher.wanted);
    hp_thread_want(&hp_pump, hp_pump.wanted);
}

/* Threads start only once Python runs in the child: it may be about to exec, or need to be alone for unshare. */
static int begin(void)
{
    if (news != NEW)
        return 0;
    news = UNHEARD;
    if (hp_pauses_of_caller() == 0) /* else os.fork() resumes them as it returns */
        hp_pump_put_off(start_threads);
    return tells_at_once || own.is_ours || own.is_secondary ? tell() : 0;
}

static int lock_and_begin(void)
{
    int status = 0;
    if (news == NEW) {
        HP_BEGIN_CONTROL
        status = begin();
        HP_END_CONTROL
    }
    return status;
}

void hp_fork_has_returned(void)
{
    if (lock_and_begin() < 0)
        PyErr_WriteUnraisable(NULL);
}

int hp_fork_catch_up(void)
{
    if (hp_likely(news == HEARD) || own.is_telling || hp_child_birth.pid != getpid() || hp_interpreter_is_ending())
        return 0;
    if (begin() < 0)
        return -1;
    for (uint64_t deadline = hp_monotonic_ns() + PATIENCE_NS; news == TELLING && hp_monotonic_ns() < deadline;) {
        PyThreadState *thread = PyEval_SaveThread();
        hp_nap(HP_MILLISECOND);
        PyEval_RestoreThread(thread);
    }
    return news == UNHEARD ? tell() : 0;
}

bool hp_fork_is_unheard(void)
{
    return news == UNHEARD;
}

bool hp_fork_leaves_unheard(void)
{
    return news == UNHEARD && hp_child_leaves_young();
}

bool hp_fork_is_under_way(void)
{
    return foreign_forks > 0;
}

static int begin_from_bytecode(void *Py_UNUSED(unused))
{
    is_call_pending = false;
    if (hp_interpreter_is_ending() || PyInterpreterState_Get() != PyInterpreterState_Main() || lock_and_begin() == 0)
        return 0;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) /* one of the program's signal handlers raised it */
        return -1;
    PyErr_WriteUnraisable(NULL);
    return 0;
}

void hp_fork_is_for_exec(bool is_for_exec)
{
    own.is_for_exec = is_for_exec;
}

void hp_fork_prepare(void)
{
    int saved_errno = errno;
    own.parent = getpid();
    own.is_ours = hp_own_code > 0;
    own.is_secondary = hp_kernel_thread_id() != own.parent;
    own.is_foreign = listener != NULL && hp_pauses_of_caller() == 0 && !hp_interpreter_is_ending();
    if (own.is_foreign) {
        foreign_forks++;
        own.holds_gil = hp_gil_of_caller() != NULL;
        if (!hp_has_stopped_other_threads()) /* or the pump could not get anywhere */
            hp_pump_await_fork_point(own.holds_gil, PATIENCE_NS);
        /* A server such as uWSGI tells CPython nothing of its forks. The call is queued here, where the queue's lock
         * is sure to work, and the child inherits it. */
        if (!own.is_for_exec && !atomic_exchange(&is_call_pending, true))
            is_call_pending = Py_AddPendingCall(begin_from_bytecode, NULL) == 0;
    }
    errno = saved_errno;
}

void hp_fork_in_parent(void)
{
    foreign_forks -= own.is_foreign;
    own.is_secondary = own.is_ours = false;
}

void hp_fork_in_child(void)
{
    int saved_errno = errno;
    hp_child_is_born(own.parent);
    foreign_forks = 0;
    news = listener != NULL && !own.is_for_exec ? NEW : HEARD;
    if (own.is_foreign && own.holds_gil && hp_pump_current_state() != HP_PUMP_IDLE)
        hp_gil_forget_waiters(PyThreadState_Get());
    own.is_for_exec = own.is_telling = false;
    errno = saved_errno;
}

static PyObject *follow_forks(PyObject *Py_UNUSED(module), PyObject *function)
{
    Py_XDECREF(atomic_exchange(&listener, function == Py_None ? NULL : Py_NewRef(function)));
    Py_RETURN_NONE;
}

static PyObject *tell_of_forks_at_once(PyObject *Py_UNUSED(module), PyObject *is_wanted)
{
    tells_at_once = is_wanted == Py_True;
    Py_RETURN_NONE;
}

PyMethodDef hp_fork_methods[] = {
    {"follow_forks", follow_forks, METH_O,
     "Set what each child calls once, or None. It gets whether the child ends with the calling thread, and whether "
     "that forked in hprof's own code."},
    {"tell_of_forks_at_once", tell_of_forks_at_once, METH_O, "Say whether that call can't wait until it is needed."},
    {0},
};
