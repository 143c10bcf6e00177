/* Reference counts, for a heap that stands still. Everything here only reads.
 *
 * Without a GIL, an object has one count for the thread that made it and one for all others. Functions, classes, code
 * and modules also have a vast number added, so that only the collector frees them, and frames need not count them.
 * Classes, code and globals are further counted in a table of each thread. */
#pragma once

#include "compat/objects.h"

#define HP_MOST_REFERENCES (1 << 28)

#ifdef Py_GIL_DISABLED
HP_READS_ANY_MEMORY
static inline Py_ssize_t hp_count_in_header(const PyObject *object)
{
    Py_ssize_t count = object->ob_ref_local + (object->ob_ref_shared >> _Py_REF_SHARED_SHIFT);
    return object->ob_gc_bits & _PyGC_BITS_DEFERRED ? count - _Py_REF_DEFERRED : count;
}

static inline Py_ssize_t hp_count_in_threads(PyObject *object)
{
    Py_ssize_t id = PyType_Check(object)        ? ((PyHeapTypeObject *)object)->unique_id
                    : PyCode_Check(object)      ? ((PyCodeObject *)object)->_co_unique_id
                    : PyDict_CheckExact(object) ? _PyDict_UniqueId((PyDictObject *)object)
                                                : 0;
    Py_ssize_t count = 0;
    for (PyInterpreterState *each = _PyRuntime.interpreters.head; id > 0 && each != NULL; each = each->next) {
        const struct _Py_unique_id_pool *ids = &HP_FIELD(each, HP_FREE_LISTS, unique_ids);
        if (id > ids->size || ids->table[id - 1].obj != object)
            continue;
        for (PyThreadState *thread = each->threads.head; thread != NULL; thread = thread->next)
            if (id <= HP_THREAD_FIELD(thread, refcounts).size)
                count += HP_THREAD_FIELD(thread, refcounts).values[id - 1];
    }
    return count;
}
#endif

/* Whether the words may be the header of a mortal object that is alive. A freed block's are not. */
HP_READS_ANY_MEMORY
static inline bool hp_has_plausible_count(const PyObject *object)
{
#ifdef Py_GIL_DISABLED
    Py_ssize_t count = hp_count_in_header(object);
    return count < HP_MOST_REFERENCES && count > (object->ob_gc_bits & _PyGC_BITS_DEFERRED ? -HP_MOST_REFERENCES : 0);
#else
    return *(const uint64_t *)object - 1 < HP_MOST_REFERENCES; /* a freed block starts with 0 or an address */
#endif
}

/* Likewise, for an immortal one. With a GIL, half of all addresses read as an immortal count. */
HP_READS_ANY_MEMORY
static inline bool hp_is_plausibly_immortal(PyObject *object)
{
    uint64_t first = *(const uint64_t *)object;
    return hp_is_immortal(object) && (HP_IS_FREE_THREADED || (first >> 32 & 0xFFFF) == 0 || first >> 48 != 0);
}

/* What it points to may then be gone. */
static inline bool hp_is_being_freed(PyObject *object)
{
    return Py_REFCNT(object) == 0;
}

/* The references that are counted, for an object that is not immortal. It may be 0 for one that is alive. */
static inline uint64_t hp_refcount(PyObject *object)
{
#ifdef Py_GIL_DISABLED
    Py_ssize_t count = hp_count_in_header(object);
    if (object->ob_gc_bits & _PyGC_BITS_DEFERRED)
        count += hp_count_in_threads(object);
    return (uint64_t)Py_MAX(count, 0);
#else
    return (uint64_t)object->ob_refcnt;
#endif
}
