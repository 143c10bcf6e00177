#include "compat/control_lock.h"

#ifdef Py_GIL_DISABLED
#include <internal/pycore_critical_section.h>
#include <pthread.h>

#include "compat/thread_states.h"

PyMutex hp_control_lock, hp_last_control_lock;

static PyObject *call_with_lock(PyObject *function, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords)
{
    PyObject *result;
    HP_BEGIN_CONTROL
    result = PyObject_Vectorcall(function, arguments, (size_t)count, keywords);
    HP_END_CONTROL
    return result;
}

/* The definition is never freed, like the original's. */
static PyObject *with_lock(PyCFunctionObject *function)
{
    PyMethodDef *definition = PyMem_RawMalloc(sizeof *definition);
    if (definition == NULL)
        return PyErr_NoMemory();
    *definition = *function->m_ml;
    definition->ml_meth = (PyCFunction)(void (*)(void))call_with_lock;
    definition->ml_flags = METH_FASTCALL | METH_KEYWORDS;
    return PyCFunction_NewEx(definition, (PyObject *)function, function->m_module);
}

int hp_lock_around_functions(PyObject *module)
{
    PyObject *globals = PyModule_GetDict(module), *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(globals, &position, &name, &value);) {
        if (!PyCFunction_Check(value))
            continue;
        PyObject *locking = with_lock((PyCFunctionObject *)value);
        int status = locking ? PyDict_SetItem(globals, name, locking) : -1;
        Py_XDECREF(locking);
        if (status < 0)
            return -1;
    }
    return 0;
}

void hp_stop_other_threads(void)
{
    _PyEval_StopTheWorld(PyInterpreterState_Main());
}

void hp_resume_other_threads(void)
{
    _PyEval_StartTheWorld(PyInterpreterState_Main());
}

bool hp_has_stopped_other_threads(void)
{
    PyThreadState *thread = PyThreadState_GetUnchecked();
    const struct _stoptheworld_state *pause = thread ? hp_pause_made_by(thread) : NULL;
    return pause != NULL && pause->world_stopped;
}

/* A fork that C code makes stops no thread, so the holder may be gone. */
static void release_if_another_holds(void)
{
    PyThreadState *thread = PyThreadState_GetUnchecked();
    for (uintptr_t link = thread ? thread->critical_section : 0; link != 0 && _PyCriticalSection_IsActive(link);) {
        const PyCriticalSection *section = (const PyCriticalSection *)(link & ~(uintptr_t)_Py_CRITICAL_SECTION_MASK);
        if (section->_cs_mutex == &hp_control_lock)
            return;
        link = section->_cs_prev;
    }
    if (hp_control_lock._bits != 0) /* a store would copy the page */
        hp_control_lock = (PyMutex){0};
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, release_if_another_holds);
}
#endif
