/* Holds the threads of a free-threaded interpreter still, from a thread that may be in an allocator hook or have no
 * state. CPython's own way would wait for good for a thread that waits in a hook.
 *
 * All of it needs the lock of the list of interpreters (compat/gil.h). A thread that is asked to stop takes that lock
 * first, at a safe point, and so waits there. No thread comes or goes meanwhile, and CPython can neither begin nor end a
 * pause of its own, so it never sees what is changed here. */
#pragma once

#include "compat/layout.h"

#ifdef Py_GIL_DISABLED
#include <internal/pycore_ceval.h>
#include <internal/pycore_parking_lot.h>

static inline bool hp_thread_is_attached(PyThreadState *thread)
{
    return _Py_atomic_load_int(&thread->state) == _Py_THREAD_ATTACHED;
}

/* By CPython, which needs the lock to let it go. */
static inline bool hp_thread_is_held(PyThreadState *thread)
{
    return _Py_atomic_load_int(&thread->state) >= _Py_THREAD_SUSPENDED;
}

/* True if it was detached. It then can't attach until hp_let_thread_attach. */
static inline bool hp_keep_thread_detached(PyThreadState *thread)
{
    return _Py_atomic_compare_exchange_int(&thread->state, &(int){_Py_THREAD_DETACHED}, _Py_THREAD_SUSPENDED);
}

static inline void hp_let_thread_attach(PyThreadState *thread)
{
    _Py_atomic_compare_exchange_int(&thread->state, &(int){_Py_THREAD_SUSPENDED}, _Py_THREAD_DETACHED);
    _PyParkingLot_UnparkAll(&thread->state);
}

/* In a child, where no thread waits for either. */
static inline void hp_forget_kept_thread(PyThreadState *thread)
{
    _Py_atomic_compare_exchange_int(&thread->state, &(int){_Py_THREAD_SUSPENDED}, _Py_THREAD_DETACHED);
}

static inline void hp_forget_list_lock(void)
{
    _PyRuntime.interpreters.mutex = (PyMutex){0};
}

/* The thread withdraws the request itself once it is at a safe point. CPython repeats its own, if one is lost. */
static inline void hp_request_stop(PyThreadState *thread, bool wanted)
{
    if (wanted)
        _Py_set_eval_breaker_bit(thread, _PY_EVAL_PLEASE_STOP_BIT);
    else
        _Py_unset_eval_breaker_bit(thread, _PY_EVAL_PLEASE_STOP_BIT);
}

static inline bool hp_has_stop_request(PyThreadState *thread)
{
    return _Py_atomic_load_uintptr(&thread->eval_breaker) & _PY_EVAL_PLEASE_STOP_BIT;
}

/* It has no frames and no objects left, and needs the lock to go. */
static inline bool hp_thread_is_ending(const PyThreadState *thread)
{
    return thread->_status.cleared;
}

/* The pause that CPython makes for this thread, as for a collection or a fork; or NULL.
 * Such a thread must not be asked to stop: it would wait for itself. */
static inline const struct _stoptheworld_state *hp_pause_made_by(PyThreadState *thread)
{
    const struct _stoptheworld_state *own = &HP_FIELD(thread->interp, HP_HANDLERS, stoptheworld);
    const struct _stoptheworld_state *pause = own->requester == thread ? own : hp_found.global_pause;
    return pause->requested && pause->requester == thread ? pause : NULL;
}

/* Then its maker only waits, and can't go on without the lock. */
static inline bool hp_pause_is_incomplete(const struct _stoptheworld_state *pause)
{
    return pause->thread_countdown > 0;
}
#endif
