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
