/* Only the lists of objects are turned off. That of dicts' key tables stays, as it does under tracemalloc. */
#include "compat/free_lists.h"

#include <stdbool.h>

#include "base/ordering.h"
#include "compat/control_lock.h"
#include "compat/free_list_fields.h"

#if PY_VERSION_HEX >= 0x030E0000
/* All lists are alike, and a negative size turns one off. */
#define LIST_COUNT (sizeof(struct _Py_freelists) / sizeof(struct _Py_freelist))

static struct _Py_freelist *list_of_objects(struct _Py_freelists *all, size_t number)
{
    struct _Py_freelist *list = (struct _Py_freelist *)all + number;
    return list == &all->dictkeys || list == &all->object_stack_chunks || list == &all->unicode_writers
               ? NULL
               : list;
}
#endif

#ifdef Py_GIL_DISABLED
/* The interpreter uses -1, for a thread that is ending. */
#define TURNED_OFF (-2)

/* Changes only while the other threads are stopped. */
static bool is_disabled;

/* Each of these objects is at the start of its block. */
static void set_lists_of(PyThreadState *thread)
{
    for (size_t number = 0; number < LIST_COUNT; number++) {
        struct _Py_freelist *list = list_of_objects(&HP_THREAD_FIELD(thread, freelists), number);
        if (list == NULL || list->size == -1 || is_disabled == (list->size == TURNED_OFF))
            continue;
        for (void **object; (object = list->freelist) != NULL; PyObject_Free(object))
            list->freelist = *object;
        list->size = is_disabled ? TURNED_OFF : 0;
    }
}

static void set_disabled(bool disabled)
{
    if (disabled == is_disabled)
        return;
    hp_stop_other_threads();
    is_disabled = disabled;
    _PyMutex_LockTimed(&_PyRuntime.interpreters.mutex, -1, _Py_LOCK_DONT_DETACH);
    for (PyThreadState *thread = PyInterpreterState_Main()->threads.head; thread != NULL; thread = thread->next)
        set_lists_of(thread);
    PyMutex_Unlock(&_PyRuntime.interpreters.mutex);
    hp_resume_other_threads();
}

void hp_free_lists_disable(void)
{
    set_disabled(true);
}

void hp_free_lists_enable(void)
{
    set_disabled(false);
}

void hp_free_lists_meet_thread(void)
{
    PyThreadState *thread = PyThreadState_GetUnchecked();
    if (thread != NULL && HP_THREAD_FIELD(thread, freelists).floats.size >= 0 && thread->interp == hp_found.main)
        set_lists_of(thread);
}
#elif PY_VERSION_HEX >= 0x030E0000
static bool is_disabled;
static struct _Py_freelist set_aside[LIST_COUNT]; /* what they held */

void hp_free_lists_disable(void)
{
    for (size_t number = 0; number < LIST_COUNT && !is_disabled; number++) {
        struct _Py_freelist *list = list_of_objects(&FREE_LISTS(PyInterpreterState_Main()), number);
        if (list != NULL) {
            set_aside[number] = *list;
            *list = (struct _Py_freelist){NULL, -1};
        }
    }
    is_disabled = true;
}

void hp_free_lists_enable(void)
{
    for (size_t number = 0; number < LIST_COUNT && is_disabled; number++) {
        struct _Py_freelist *list = list_of_objects(&FREE_LISTS(PyInterpreterState_Main()), number);
        if (list != NULL)
            *list = set_aside[number];
    }
    is_disabled = false;
}

#else

static bool is_disabled;

/* Floats and tuples are taken from a list that is not empty, and put on one whose count is not at its most.
 * So an empty list that claims to be full is off. */
static void empty_linked_lists(PyInterpreterState *interpreter, bool claims_to_be_full)
{
    for (PyFloatObject *number; (number = FLOATS(interpreter).ITEMS) != NULL; PyObject_Free(number))
        FLOATS(interpreter).ITEMS = (PyFloatObject *)Py_TYPE(number);
    FLOATS(interpreter).numfree = claims_to_be_full ? PyFloat_MAXFREELIST : 0;
    for (int size = 0; size < PyTuple_NFREELISTS; size++) {
        for (PyTupleObject *tuple; (tuple = TUPLES(interpreter).ITEMS[size]) != NULL; PyObject_GC_Del(tuple))
            TUPLES(interpreter).ITEMS[size] = (PyTupleObject *)tuple->ob_item[0];
        TUPLES(interpreter).numfree[size] = claims_to_be_full ? PyTuple_MAXFREELIST : 0;
    }
}

/* The other lists go by their counts alone, so they are emptied after each object's death. */
static void empty_counted_lists(PyInterpreterState *interpreter)
{
    while (LISTS(interpreter).numfree > 0)
        PyObject_GC_Del(LISTS(interpreter).ITEMS[--LISTS(interpreter).numfree]);
    while (DICTS(interpreter).numfree > 0)
        PyObject_GC_Del(DICTS(interpreter).ITEMS[--DICTS(interpreter).numfree]);
    for (; CONTEXTS(interpreter).numfree > 0; CONTEXTS(interpreter).numfree--) {
        PyContext *context = CONTEXTS(interpreter).CONTEXT_ITEMS;
        CONTEXTS(interpreter).CONTEXT_ITEMS = (PyContext *)context->ctx_weakreflist;
        context->ctx_weakreflist = NULL;
        PyObject_GC_Del(context);
    }
    if (SLICE(interpreter) != NULL) {
        PyObject_GC_Del(SLICE(interpreter));
        SLICE(interpreter) = NULL;
    }
}

/* A type's own destructor bounds the depth of nested deaths only while it is the type's `tp_dealloc`. */
#define DEFINE_NESTING_DESTRUCTOR(name)                                                                      \
    static destructor original_##name;                                                                       \
    static void destroy_##name(PyObject *object)                                                             \
    {                                                                                                        \
        PyObject_GC_UnTrack(object);                                                                         \
        Py_TRASHCAN_BEGIN(object, destroy_##name)                                                            \
        original_##name(object);                                                                             \
        empty_counted_lists(PyInterpreterState_Get());                                                       \
        Py_TRASHCAN_END                                                                                      \
    }

#define DEFINE_DESTRUCTOR(name)                                                                              \
    static destructor original_##name;                                                                       \
    static void destroy_##name(PyObject *object)                                                             \
    {                                                                                                        \
        original_##name(object);                                                                             \
        empty_counted_lists(PyInterpreterState_Get());                                                       \
    }

DEFINE_NESTING_DESTRUCTOR(list)
DEFINE_NESTING_DESTRUCTOR(dict)
DEFINE_DESTRUCTOR(context)
DEFINE_DESTRUCTOR(slice)

/* If another tool has wrapped ours meanwhile, ours stays beneath it, and is not put on top again. */
static void replace(PyTypeObject *type, destructor *original, destructor own, bool is_wanted)
{
    if (*original == NULL)
        *original = type->tp_dealloc;
    hp_order_stores();
    if (type->tp_dealloc == (is_wanted ? *original : own))
        type->tp_dealloc = is_wanted ? own : *original;
}

static void set_disabled(bool disabled)
{
    is_disabled = disabled;
    replace(&PyList_Type, &original_list, destroy_list, disabled);
    replace(&PyDict_Type, &original_dict, destroy_dict, disabled);
    replace(&PyContext_Type, &original_context, destroy_context, disabled);
    replace(&PySlice_Type, &original_slice, destroy_slice, disabled);
    empty_linked_lists(PyInterpreterState_Main(), disabled);
    empty_counted_lists(PyInterpreterState_Main());
}

void hp_free_lists_disable(void)
{
    set_disabled(true);
}

void hp_free_lists_enable(void)
{
    if (is_disabled)
        set_disabled(false);
}

#endif

/* A list that claims to be full takes nothing. */
void hp_free_lists_clear_dict(PyObject *dict)
{
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    int count = (int)KEYS_COUNT(interpreter);
    KEYS_COUNT(interpreter) = INT_MAX;
    PyDict_Clear(dict);
    KEYS_COUNT(interpreter) = count;
}
