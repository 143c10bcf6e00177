/* The interpreter keeps some dead floats, tuples, lists, dicts and the like for reuse, unseen by any
 * allocator. While tracking that is turned off in the main interpreter, so that each object has a block,
 * and so an id, of its own. The calls need its GIL, and may be repeated. */
#pragma once

#include "compat/python.h"

void hp_free_lists_disable(void);
void hp_free_lists_enable(void);

/* For an allocator hook, before an object is tracked. Without a GIL, each new thread brings lists of its own. */
#ifdef Py_GIL_DISABLED
void hp_free_lists_meet_thread(void);
#else
static inline void hp_free_lists_meet_thread(void)
{
}
#endif

/* For a dict of numbers that was made only for hprof, and is about to die. Its new key table would be parked,
 * and the program's next dict would then seem to come from whichever line this one was made on. */
void hp_free_lists_clear_dict(PyObject *dict);
