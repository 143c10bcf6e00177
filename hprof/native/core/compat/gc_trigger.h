/* What starts an automatic collection in the main interpreter. All of it needs the GIL. */
#pragma once

#include "compat/objects.h"

static inline struct gc_generation *hp_young_generation(void)
{
    return (struct gc_generation *)hp_gc_list(PyInterpreterState_Main(), 0); /* the head comes first */
}

static inline bool hp_collects_by_itself(void)
{
    return PyInterpreterState_Main()->gc.enabled && hp_young_generation()->threshold > 0;
}

/* Only on 3.12 does a collection that one thread has made due fall to whichever thread runs next. */
static inline void hp_unschedule_collection(void)
{
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030D0000
    _Py_atomic_store_relaxed(&PyInterpreterState_Main()->ceval.gc_scheduled, 0);
#endif
}

/* Without a GIL, each thread adds up the containers that it makes, less those that it frees. It passes the sum on to
 * the young generation now and then, and only then can it start a collection. This takes the caller's sum away. */
static inline Py_ssize_t hp_take_count_of_thread(void)
{
#ifdef Py_GIL_DISABLED
    Py_ssize_t *sum = &HP_THREAD_FIELD(PyThreadState_Get(), gc).alloc_count, count = *sum;
    *sum = 0;
    return count;
#else
    return 0;
#endif
}
