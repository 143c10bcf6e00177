/* What lies elsewhere from one patch release, or one build, of a CPython version to the next.
 *
 * An interpreter's state is fixed up to the end of the collector's callbacks, and so is its `ceval`. Any other
 * field is reached with HP_FIELD. Of _PyRuntime only the start is fixed, and the size of none of these structs,
 * nor of a thread's state. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stddef.h>

/* Fields that lie close together and move as one. Each group is found by its anchor. */
typedef enum {
    HP_IMPORTS,
    HP_CODECS,
    HP_DICTS,
    HP_HANDLERS,
    HP_FREE_LISTS, /* with pymalloc and the audit hooks */
#if PY_VERSION_HEX >= 0x030C0000
    HP_TYPES,
    HP_CACHES,
#endif
    HP_GROUP_COUNT
} hp_field_group;

#define HP_DICTS_ANCHOR dict
#define HP_HANDLERS_ANCHOR before_forkers
#define HP_TYPES_ANCHOR types
#define HP_CACHES_ANCHOR cached_objects.interned_strings
#if PY_VERSION_HEX >= 0x030C0000
#define HP_IMPORTS_ANCHOR imports.modules
#else
#define HP_IMPORTS_ANCHOR modules
#endif
#ifdef Py_GIL_DISABLED /* each thread has its own free lists */
#define HP_CODECS_ANCHOR codecs.search_path
#define HP_FREE_LISTS_ANCHOR unique_ids
#elif PY_VERSION_HEX >= 0x030D0000
#define HP_CODECS_ANCHOR codecs.search_path
#define HP_FREE_LISTS_ANCHOR object_state.freelists
#else
#define HP_CODECS_ANCHOR codec_search_path
#define HP_FREE_LISTS_ANCHOR float_state
#endif

/* Written once, by the self-test, before anything reads it. */
extern struct hp_found {
    ptrdiff_t anchors[HP_GROUP_COUNT]; /* offsets in an interpreter's state */
    PyInterpreterState *main;          /* static, so it outlasts finalization */
    size_t main_bytes;                 /* always mapped; they hold its first thread's state too */
    uintptr_t small_ints;
    traverseproc class_traverse;
#ifdef Py_GIL_DISABLED
    const struct _stoptheworld_state *global_pause; /* in _PyRuntime */
    uintptr_t segment_key;                          /* each segment of mimalloc's has this, xor its own address */
    bool has_default_arenas;                        /* no variable of the environment sets their size */
    size_t block_header_bytes;                      /* what the debug allocator puts first in each block */
#endif
} hp_found;

#define HP_FIELD(interpreter, group, field)                                                                  \
    (*(__typeof__(&(interpreter)->field))((char *)(interpreter) + hp_found.anchors[group] +                 \
                                          ((ptrdiff_t)offsetof(PyInterpreterState, field) -                  \
                                           (ptrdiff_t)offsetof(PyInterpreterState, group##_ANCHOR))))

#if PY_VERSION_HEX >= 0x030E0000
/* A field of the private part of a thread's state, which follows the public one. */
#define HP_THREAD_FIELD(thread, field)                                                                       \
    (*(__typeof__(&((_PyThreadStateImpl *)0)->field))((char *)(thread) +                                     \
                                                      _PyRuntime.debug_offsets.thread_state.size +           \
                                                      (offsetof(_PyThreadStateImpl, field) - sizeof(PyThreadState))))
#endif
