/* os.register_at_fork is not enough: CPython may count threads for its warning after the handlers have
 * run, and os._exit, os.exec* and os.kill have no handlers at all. So the function objects themselves are
 * pointed at the code below. They keep their identity, name and signature, no frame is added to
 * tracebacks or warnings, and references taken earlier (gevent's) are covered too. It is never undone. */
#include "service/intercept.h"

#include "compat/control_lock.h"
#include "compat/threads.h"
#include "service/child.h"
#include "service/fork.h"
#include "service/pause.h"
#include "service/pump.h"
#include "service/thread.h"

/* When the listener is told of a call. These are also named in engine/process/lifecycle_hooks.py. */
typedef enum {
    ALWAYS,
    IF_THREADS_STAY, /* our threads are ended for the call, and that has failed */
    IF_FORK_IS_BUSY, /* likewise, for a fork */
    IF_MASKED,       /* the call starts a program, and the caller has our threads' signal mask */
    IF_HEARD_OF,     /* the call ends the program, unless this is a young child that the engine has not heard of */
} occasion;

/* All guarded by the GIL, and kept for the life of the process. */
typedef struct {
    PyMethodDef definition;
    PyObject *original;
    occasion when;
} interception;

static interception interceptions[20];
static PyObject *listener; /* gets the name and two arguments, and may return a function to call afterwards */

static PyObject *tell_listener(const char *name, PyObject *const *arguments, Py_ssize_t count)
{
    PyObject *first = count > 0 ? arguments[0] : Py_None, *second = count > 1 ? arguments[1] : Py_None;
    PyObject *function = hp_new_reference_to(&listener);
    PyObject *afterwards = PyObject_CallFunction(function, "sOO", name, first, second);
    Py_DECREF(function);
    if (afterwards == Py_None)
        Py_CLEAR(afterwards);
    return afterwards;
}

/* Our Python raises only for lack of memory or stack, which is cleared here, or when one of the program's
 * signal handlers raised inside it. */
static bool is_for_the_program(void)
{
    if (PyErr_Occurred() && (PyErr_ExceptionMatches(PyExc_MemoryError) || PyErr_ExceptionMatches(PyExc_RecursionError)))
        PyErr_Clear();
    return PyErr_Occurred() != NULL;
}

/* Consumes `afterwards`, and returns the call's result or keeps its exception. */
static PyObject *call_afterwards(PyObject *afterwards, PyObject *result)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *nothing = PyObject_CallNoArgs(afterwards);
    Py_DECREF(afterwards);
    if (nothing == NULL && is_for_the_program()) {
        Py_XDECREF(type);
        Py_XDECREF(value);
        Py_XDECREF(traceback);
        Py_XDECREF(result);
        return NULL;
    }
    Py_XDECREF(nothing);
    PyErr_Restore(type, value, traceback);
    return result;
}

static PyObject *call_around(const interception *call, PyObject *const *arguments, Py_ssize_t count,
                             PyObject *keywords)
{
    if (call->when == IF_HEARD_OF && hp_fork_leaves_unheard()) {
        PyObject *result = PyObject_Vectorcall(call->original, arguments, (size_t)count, keywords);
        hp_child_stays();
        return result;
    }
    bool pauses = call->when == IF_THREADS_STAY || call->when == IF_FORK_IS_BUSY;
    bool tell = call->when != IF_MASKED || hp_has_own_signal_mask;
    if (pauses)
        tell = !(call->when == IF_FORK_IS_BUSY ? hp_pause_threads_for_fork() : hp_pause_threads());
    tell &= !hp_interpreter_is_ending(); /* the listener's module may be half gone */
    PyObject *afterwards = tell ? tell_listener(call->definition.ml_name, arguments, count) : NULL;
    PyObject *result = NULL;
    if (call->when == IF_MASKED)
        hp_fork_is_for_exec(true);
    if (!is_for_the_program())
        result = PyObject_Vectorcall(call->original, arguments, (size_t)count, keywords);
    if (call->when == IF_MASKED)
        hp_fork_is_for_exec(false);
    if (call->when == IF_FORK_IS_BUSY && result != NULL)
        hp_fork_has_returned();
    if (afterwards != NULL)
        result = call_afterwards(afterwards, result);
    if (pauses) {
        HP_BEGIN_CONTROL
        hp_pump_put_off(hp_resume_threads);
        HP_END_CONTROL
    }
    return result;
}

/* A C function is told nothing but its module, so each interception has an entry point of its own. */
#define ENTRY(i)                                                                                             \
    static PyObject *entry_##i(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count,    \
                               PyObject *keywords)                                                           \
    {                                                                                                        \
        return call_around(&interceptions[i], arguments, count, keywords);                                   \
    }
ENTRY(0) ENTRY(1) ENTRY(2) ENTRY(3) ENTRY(4) ENTRY(5) ENTRY(6) ENTRY(7) ENTRY(8) ENTRY(9)
ENTRY(10) ENTRY(11) ENTRY(12) ENTRY(13) ENTRY(14) ENTRY(15) ENTRY(16) ENTRY(17) ENTRY(18) ENTRY(19)

static PyObject *(*const entries[])(PyObject *, PyObject *const *, Py_ssize_t, PyObject *) = {
    entry_0, entry_1, entry_2, entry_3, entry_4, entry_5, entry_6, entry_7, entry_8, entry_9,
    entry_10, entry_11, entry_12, entry_13, entry_14, entry_15, entry_16, entry_17, entry_18, entry_19,
};

static int redirect(PyCFunctionObject *function, size_t i, occasion when)
{
    interception *call = &interceptions[i];
    call->when = when;
    call->definition = *function->m_ml;
    call->definition.ml_meth = (PyCFunction)(void (*)(void))entries[i];
    call->definition.ml_flags = METH_FASTCALL | METH_KEYWORDS;
    /* Only a new function object can tell which of CPython's vectorcall functions goes with these flags. */
    PyObject *model = PyCFunction_New(&call->definition, NULL);
    if (model == NULL)
        return -1;
    call->original = PyCFunction_NewEx(function->m_ml, function->m_self, function->m_module);
    if (call->original != NULL) {
        hp_stop_other_threads();
        function->m_ml = &call->definition;
        function->vectorcall = ((PyCFunctionObject *)model)->vectorcall;
        hp_resume_other_threads();
    }
    Py_DECREF(model);
    return call->original != NULL ? 0 : -1;
}

static PyObject *intercept(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *function, *new_listener;
    int when;
    if (!PyArg_ParseTuple(arguments, "O!Oi", &PyCFunction_Type, &function, &new_listener, &when))
        return NULL;
    Py_XSETREF(listener, Py_NewRef(new_listener));
    for (size_t i = 0; i < Py_ARRAY_LENGTH(entries); i++) {
        if (((PyCFunctionObject *)function)->m_ml == &interceptions[i].definition)
            Py_RETURN_NONE;
        if (interceptions[i].original == NULL)
            return redirect((PyCFunctionObject *)function, i, (occasion)when) < 0 ? NULL : Py_NewRef(Py_None);
    }
    return PyErr_Format(PyExc_OverflowError, "no room to intercept %R", function);
}

#define AT_THREAD_END "hprof.farewell"

static void call_at_thread_end(PyObject *capsule)
{
    PyObject *function = PyCapsule_GetPointer(capsule, AT_THREAD_END);
    /* A state is also cleared by other threads: in a forked child, and at the interpreter's end. */
    if (PyCapsule_GetContext(capsule) == PyThreadState_Get() && !hp_interpreter_is_ending()) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(PyObject_CallNoArgs(function));
        PyErr_Restore(type, value, traceback);
    }
    Py_DECREF(function);
}

/* Not through threading.local, which gevent ties to a greenlet. */
static PyObject *at_thread_end(PyObject *Py_UNUSED(module), PyObject *function)
{
    PyObject *state = PyThreadState_GetDict();
    if (state == NULL)
        return PyErr_NoMemory();
    if (PyDict_GetItemString(state, AT_THREAD_END) != NULL)
        Py_RETURN_NONE;
    PyObject *capsule = PyCapsule_New(function, AT_THREAD_END, call_at_thread_end);
    if (capsule == NULL)
        return NULL;
    Py_INCREF(function);
    int status = PyDict_SetItemString(state, AT_THREAD_END, capsule);
    if (status == 0)
        PyCapsule_SetContext(capsule, PyThreadState_Get());
    Py_DECREF(capsule);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

PyMethodDef hp_intercept_methods[] = {
    {"at_thread_end", at_thread_end, METH_O, "Call a function when the calling thread ends. Only the first is kept."},
    {"intercept", intercept, METH_VARARGS,
     "Tell a listener of calls to a built-in, on the given occasion."},
    {0},
};
