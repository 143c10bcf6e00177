/* What stands in for the GIL in a free-threaded build. With a GIL, none of this does anything. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

#include "base/sanitizers.h"

#ifdef Py_GIL_DISABLED
/* The control lock guards the core's settings. As with the GIL, its holder has an attached thread state, lets go of
 * it whenever it detaches, and may take it again. No allocator hook takes it. */
extern PyMutex hp_control_lock;

/* Once the interpreter is ending, only one thread runs, and another may have been stopped for good with that lock. */
extern PyMutex hp_last_control_lock;

#define HP_BEGIN_CONTROL                                                                                     \
    Py_BEGIN_CRITICAL_SECTION_MUTEX(Py_IsFinalizing() ? &hp_last_control_lock : &hp_control_lock);           \
    HP_TELL_OF_LOCKING(&hp_control_lock);
#define HP_END_CONTROL HP_TELL_OF_UNLOCKING(&hp_control_lock); Py_END_CRITICAL_SECTION();

/* Has each of the module's functions hold that lock. 0, or -1 with an exception set. */
int hp_lock_around_functions(PyObject *module);

/* Between these, the main interpreter's other threads wait at a safe point: for changing what they read without a
 * lock. The caller is attached. It must run no Python meanwhile, and take no lock that such a thread may hold.
 * To stop them it may have to wait, and so let go of the control lock: what it has tested before may have changed. */
void hp_stop_other_threads(void);
void hp_resume_other_threads(void);

/* Whether the caller has stopped them, in this way or as Python does for a fork. */
bool hp_has_stopped_other_threads(void);
#else
#define HP_BEGIN_CONTROL {
#define HP_END_CONTROL }

static inline int hp_lock_around_functions(PyObject *Py_UNUSED(module))
{
    return 0;
}

static inline void hp_stop_other_threads(void)
{
}

static inline void hp_resume_other_threads(void)
{
}

static inline bool hp_has_stopped_other_threads(void)
{
    return false;
}
#endif

/* A new reference to an object that the control lock guards, or NULL. */
static inline PyObject *hp_new_reference_to(PyObject *const *guarded)
{
    PyObject *object;
    HP_BEGIN_CONTROL
    object = Py_XNewRef(*guarded);
    HP_END_CONTROL
    return object;
}
