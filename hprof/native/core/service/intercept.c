/* os.register_at_fork is not enough: CPython may count threads for its warning after the handlers have
 * run, and os._exit and os.exec* have no handlers at all. So the function objects themselves are
 * pointed at the code below. They keep their identity, name and signature, no frame is added to
 * tracebacks or warnings, and references taken earlier (gevent's) are covered too. It is never undone. */
#include "service/intercept.h"

#include "base/clock.h"
#include "base/self.h"
#include "service/pump.h"
#include "service/thread.h"

/* All guarded by the GIL, and kept for the life of the process. */
typedef struct {
    PyMethodDef definition;
    PyObject *original;
    bool needs_one_thread;
} interception;

static interception interceptions[7];
static PyObject *listener; /* called as listener(name, first argument); it may return a function to call afterwards */
static HP_THREAD_LOCAL int own_pauses;

int hp_pauses_of_caller(void)
{
    return own_pauses;
}

/* True if both threads are gone. Either may need the GIL to get to the end of its turn. */
static bool pause_threads(void)
{
    own_pauses++;
    hp_thread_pause(&hp_pump);
    hp_thread_pause(&hp_watcher);
    bool are_gone;
    Py_BEGIN_ALLOW_THREADS
    are_gone = hp_pump_await_end();
    /* The pump's last round may have been busy with the watcher, so the watcher comes second. */
    are_gone &= hp_thread_await_end(&hp_watcher, hp_monotonic_ns() + 10 * HP_SECOND);
    Py_END_ALLOW_THREADS
    return are_gone && !hp_thread_has_retired(&hp_pump);
}

static void resume_threads(void)
{
    own_pauses--;
    hp_thread_resume(&hp_watcher);
    hp_thread_resume(&hp_pump);
}

static PyObject *tell_listener(const char *name, PyObject *const *arguments, Py_ssize_t count)
{
    PyObject *first = count > 0 ? arguments[0] : Py_None;
    PyObject *afterwards = PyObject_CallFunction(listener, "sO", name, first);
    if (afterwards == Py_None)
        Py_CLEAR(afterwards);
    else if (afterwards == NULL)
        PyErr_WriteUnraisable(listener);
    return afterwards;
}

/* Consumes `afterwards`, and keeps the exception that is set. */
static void call_afterwards(PyObject *afterwards)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *result = PyObject_CallNoArgs(afterwards);
    if (result == NULL)
        PyErr_WriteUnraisable(afterwards);
    Py_XDECREF(result);
    Py_DECREF(afterwards);
    PyErr_Restore(type, value, traceback);
}

static PyObject *call_around(const interception *call, PyObject *const *arguments, Py_ssize_t count,
                             PyObject *keywords)
{
    bool tell = !call->needs_one_thread || !pause_threads();
    PyObject *afterwards = tell ? tell_listener(call->definition.ml_name, arguments, count) : NULL;
    PyObject *result = PyObject_Vectorcall(call->original, arguments, (size_t)count, keywords);
    if (afterwards != NULL)
        call_afterwards(afterwards);
    if (call->needs_one_thread)
        resume_threads();
    return result;
}

/* A C function is told nothing but its module, so each interception has an entry point of its own. */
#define ENTRY(i)                                                                                             \
    static PyObject *entry_##i(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count,    \
                               PyObject *keywords)                                                           \
    {                                                                                                        \
        return call_around(&interceptions[i], arguments, count, keywords);                                   \
    }
ENTRY(0) ENTRY(1) ENTRY(2) ENTRY(3) ENTRY(4) ENTRY(5) ENTRY(6)

static PyObject *(*const entries[])(PyObject *, PyObject *const *, Py_ssize_t, PyObject *) = {
    entry_0, entry_1, entry_2, entry_3, entry_4, entry_5, entry_6,
};

static int redirect(PyCFunctionObject *function, size_t i, bool needs_one_thread)
{
    interception *call = &interceptions[i];
    call->needs_one_thread = needs_one_thread;
    call->definition = *function->m_ml;
    call->definition.ml_meth = (PyCFunction)(void (*)(void))entries[i];
    call->definition.ml_flags = METH_FASTCALL | METH_KEYWORDS;
    /* Only a new function object can tell which of CPython's vectorcall functions goes with these flags. */
    PyObject *model = PyCFunction_New(&call->definition, NULL);
    if (model == NULL)
        return -1;
    call->original = PyCFunction_NewEx(function->m_ml, function->m_self, function->m_module);
    if (call->original != NULL) {
        function->m_ml = &call->definition;
        function->vectorcall = ((PyCFunctionObject *)model)->vectorcall;
    }
    Py_DECREF(model);
    return call->original != NULL ? 0 : -1;
}

static PyObject *intercept(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *function, *new_listener;
    int needs_one_thread;
    if (!PyArg_ParseTuple(arguments, "O!Op", &PyCFunction_Type, &function, &new_listener, &needs_one_thread))
        return NULL;
    Py_XSETREF(listener, Py_NewRef(new_listener));
    for (size_t i = 0; i < Py_ARRAY_LENGTH(entries); i++) {
        if (((PyCFunctionObject *)function)->m_ml == &interceptions[i].definition)
            Py_RETURN_NONE;
        if (interceptions[i].original == NULL)
            return redirect((PyCFunctionObject *)function, i, needs_one_thread) < 0 ? NULL : Py_NewRef(Py_None);
    }
    return PyErr_Format(PyExc_OverflowError, "no room to intercept %R", function);
}

PyMethodDef hp_intercept_methods[] = {
    {"intercept", intercept, METH_VARARGS,
     "Tell a listener of calls to a built-in. If it needs one thread: only when ours could not be ended."},
    {0},
};
