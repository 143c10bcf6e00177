/* Reads and steers a GIL from a thread that may have no thread state. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#if PY_VERSION_HEX >= 0x030D0000
#include <internal/pycore_ceval.h>
#endif

typedef struct _gil_runtime_state hp_gil;

/* NULL while the interpreter is being made or ended. */
static inline hp_gil *hp_gil_of(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030C0000
    return interpreter->ceval.gil;
#else
    (void)interpreter;
    return &_PyRuntime.ceval.gil;
#endif
}

#if PY_VERSION_HEX >= 0x030D0000
#define HP_GIL_FIELD(gil, field) ((gil)->field)
#else
#define HP_GIL_FIELD(gil, field) ((gil)->field._value)
#endif

/* While this lock is held, no interpreter is freed. Before 3.12 their one GIL outlives them all. */
static inline bool hp_try_lock_interpreters(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    return _Py_atomic_compare_exchange_uint8(&_PyRuntime.interpreters.mutex._bits, &(uint8_t){0}, 1);
#elif PY_VERSION_HEX >= 0x030C0000
    return _PyRuntime.interpreters.mutex && PyThread_acquire_lock(_PyRuntime.interpreters.mutex, NOWAIT_LOCK);
#else
    return true;
#endif
}

static inline void hp_unlock_interpreters(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyMutex_Unlock(&_PyRuntime.interpreters.mutex);
#elif PY_VERSION_HEX >= 0x030C0000
    PyThread_release_lock(_PyRuntime.interpreters.mutex);
#endif
}

/* Certain only while the GIL's mutex is held. */
static inline PyThreadState *hp_gil_holder(volatile hp_gil *gil)
{
    return HP_GIL_FIELD(gil, locked) > 0 ? (PyThreadState *)HP_GIL_FIELD(gil, last_holder) : NULL;
}

/* The GIL that the calling thread holds, or NULL. */
static inline hp_gil *hp_gil_of_caller(void)
{
#if PY_VERSION_HEX >= 0x030D0000
    PyThreadState *thread = PyThreadState_GetUnchecked();
#elif PY_VERSION_HEX >= 0x030C0000
    PyThreadState *thread = _PyThreadState_UncheckedGet();
#else
    PyThreadState *thread = _PyThreadState_UncheckedGet(); /* that of whoever holds the GIL */
    if (thread != NULL && thread != PyGILState_GetThisThreadState()) {
        /* It may be the caller's in a subinterpreter. If it is another's, the mutex keeps that from ending. */
        pthread_mutex_lock(&_PyRuntime.ceval.gil.mutex);
        thread = _PyThreadState_UncheckedGet();
        if (thread != NULL && thread->thread_id != (unsigned long)pthread_self())
            thread = NULL;
        pthread_mutex_unlock(&_PyRuntime.ceval.gil.mutex);
    }
#endif
    hp_gil *gil = thread ? hp_gil_of(thread->interp) : NULL;
    return gil && hp_gil_holder(gil) ? gil : NULL;
}

/* Whether the caller may run Python now. Without a GIL, other threads may too. */
static inline bool hp_caller_is_attached(void)
{
#ifdef Py_GIL_DISABLED
    return PyThreadState_GetUnchecked() != NULL;
#else
    return hp_gil_of_caller() != NULL;
#endif
}

/* With the GIL's mutex held. A holder that yields on request waits for hp_gil_note_switch. */
static inline void hp_gil_request_drop(PyThreadState *holder, bool wanted)
{
#if PY_VERSION_HEX >= 0x030D0000
    if (wanted)
        _Py_set_eval_breaker_bit(holder, _PY_GIL_DROP_REQUEST_BIT);
    else
        _Py_unset_eval_breaker_bit(holder, _PY_GIL_DROP_REQUEST_BIT);
#else
    /* Threads that share a GIL may be in any interpreter. Taking the GIL works out eval_breaker anew. */
    for (PyInterpreterState *each = PyInterpreterState_Head(); each != NULL; each = each->next)
        if (hp_gil_of(each) == hp_gil_of(holder->interp)) {
            _Py_atomic_store_relaxed(&each->ceval.gil_drop_request, wanted);
            if (wanted)
                _Py_atomic_store_relaxed(&each->ceval.eval_breaker, 1);
        }
#endif
}

/* With the mutex of a free GIL held: lets its last holder go on as if another thread had taken it. */
static inline void hp_gil_note_switch(hp_gil *gil)
{
    pthread_mutex_lock(&gil->switch_mutex);
    HP_GIL_FIELD(gil, last_holder) = 0;
    gil->switch_number++;
    pthread_cond_broadcast(&gil->switch_cond);
    pthread_mutex_unlock(&gil->switch_mutex);
}

/* In a forked child that CPython was not told of, on the thread that holds the GIL. A thread that was waiting for it is
 * gone, and the holder would wait for good for that thread to take it. */
static inline void hp_gil_forget_waiters(PyThreadState *holder)
{
    hp_gil *gil = hp_gil_of(holder->interp);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC); /* as CPython does */
    pthread_mutex_init(&gil->mutex, NULL);
    pthread_mutex_init(&gil->switch_mutex, NULL);
    pthread_cond_init(&gil->cond, &attributes);
    pthread_cond_init(&gil->switch_cond, &attributes);
    hp_gil_request_drop(holder, false);
}
