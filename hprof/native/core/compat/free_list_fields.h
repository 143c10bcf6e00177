/* Where an interpreter keeps its free lists. For this folder only. */
#pragma once

#include "compat/layout.h"

#ifdef Py_GIL_DISABLED /* those of the calling thread */
#define FREE_LISTS(interpreter) HP_THREAD_FIELD(((void)(interpreter), PyThreadState_Get()), freelists)
#elif PY_VERSION_HEX >= 0x030D0000
#define FREE_LISTS(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, object_state.freelists)
#endif

#if PY_VERSION_HEX >= 0x030E0000
#define KEYS_COUNT(interpreter) FREE_LISTS(interpreter).dictkeys.size
#elif PY_VERSION_HEX >= 0x030D0000
#define FLOATS(interpreter) FREE_LISTS(interpreter).floats
#define TUPLES(interpreter) FREE_LISTS(interpreter).tuples
#define LISTS(interpreter) FREE_LISTS(interpreter).lists
#define DICTS(interpreter) FREE_LISTS(interpreter).dicts
#define CONTEXTS(interpreter) FREE_LISTS(interpreter).contexts
#define SLICE(interpreter) FREE_LISTS(interpreter).slices.slice_cache
#define KEYS(interpreter) FREE_LISTS(interpreter).dictkeys.items
#define KEYS_COUNT(interpreter) FREE_LISTS(interpreter).dictkeys.numfree
#define ITEMS items
#define CONTEXT_ITEMS items
#else
#define FLOATS(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, float_state)
#define TUPLES(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, tuple)
#define LISTS(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, list)
#define DICTS(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, dict_state)
#define CONTEXTS(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, context)
#define SLICE(interpreter) HP_FIELD(interpreter, HP_FREE_LISTS, slice_cache)
#define KEYS(interpreter) DICTS(interpreter).keys_free_list
#define KEYS_COUNT(interpreter) DICTS(interpreter).keys_numfree
#define ITEMS free_list
#define CONTEXT_ITEMS freelist
#endif

/* Finds the group HP_FREE_LISTS, or proves that a thread has its own. A part of the self-test, so no collection comes. */
bool hp_free_lists_find(PyInterpreterState *interpreter);
