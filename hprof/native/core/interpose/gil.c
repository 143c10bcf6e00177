/* Hooks on the two calls with which an extension lets go of the GIL for its native work, and takes it back.
 * The end of that work is the last moment at which the pages that it touched can be given to the right line. */
#include "sampler/settle.h"

#include "base/clock.h"
#include "interpose/gil.h"
#include "interpose/imports.h"
#include "sampler/reservations.h"

static PyThreadState *(*real_PyEval_SaveThread)(void);
static void (*real_PyEval_RestoreThread)(PyThreadState *);

HP_THREAD_LOCAL uint64_t hp_library_call;

/* Threads that run side by side would fight over a counter's cache line. */
static inline uint64_t next_in_order(void)
{
    static _Atomic uint64_t calls; /* only a second GIL could make it miss one, which does no harm */
    if (HP_IS_FREE_THREADED)
        return hp_monotonic_ns();
    uint64_t call = atomic_load_explicit(&calls, memory_order_relaxed) + 1;
    atomic_store_explicit(&calls, call, memory_order_relaxed);
    return call;
}

static PyThreadState *hook_PyEval_SaveThread(void)
{
    hp_library_call = 2 * next_in_order() + 1;
    return real_PyEval_SaveThread();
}

static void hook_PyEval_RestoreThread(PyThreadState *thread)
{
    if (hp_unlikely(atomic_load_explicit(&hp_has_reservations, memory_order_relaxed)) && hp_own_code == 0)
        hp_settle(HP_FOR_HOOK);
    hp_library_call &= ~UINT64_C(1);
    real_PyEval_RestoreThread(thread);
}

const hp_import hp_gil_imports[] = {
    HP_IMPORT("PyEval_SaveThread", HP_GIL, PyEval_SaveThread),
    HP_IMPORT("PyEval_RestoreThread", HP_GIL, PyEval_RestoreThread),
    {0},
};
