/* Tracking writes to the free lists, so each is proved: an object that has just died must be the next to be reused. */
#include "compat/free_list_fields.h"

#include "compat/probe.h"

enum { A_FLOAT, A_TUPLE, A_LIST, A_DICT, A_SLICE, A_CONTEXT, A_METHOD, KINDS };

/* Only compared, never followed. */
static const void *dead[KINDS], *dead_keys;

#if PY_VERSION_HEX >= 0x030E0000

/* Without a GIL, a thread turns its own lists off for good when it clears another's state, as after a fork. */
static bool are_all_off(const struct _Py_freelists *all)
{
    for (const struct _Py_freelist *list = (const void *)all; list < (const struct _Py_freelist *)(all + 1); list++)
        if (list->size != -1 || list->freelist != NULL)
            return false;
    return true;
}

/* The lists are alike and in a row, of which that of floats is the first and that of methods the last. */
static bool holds_the_dead(PyInterpreterState *interpreter)
{
    const struct _Py_freelists *all = &FREE_LISTS(interpreter);
    if (HP_IS_FREE_THREADED && are_all_off(all))
        return true;
    return all->floats.freelist == dead[A_FLOAT] && all->tuples[0].freelist == dead[A_TUPLE] &&
           all->lists.freelist == dead[A_LIST] && all->dicts.freelist == dead[A_DICT] &&
           all->dictkeys.freelist == dead_keys && all->slices.freelist == dead[A_SLICE] &&
           all->contexts.freelist == dead[A_CONTEXT] && all->pymethodobjects.freelist == dead[A_METHOD];
}

#else

#define IS_ON_TOP(items, count, item) ((size_t)(count) - 1 < Py_ARRAY_LENGTH(items) && (items)[(count) - 1] == (item))

static bool holds_the_dead(PyInterpreterState *interpreter)
{
    return FLOATS(interpreter).ITEMS == dead[A_FLOAT] && TUPLES(interpreter).ITEMS[0] == dead[A_TUPLE] &&
           IS_ON_TOP(LISTS(interpreter).ITEMS, LISTS(interpreter).numfree, dead[A_LIST]) &&
           IS_ON_TOP(DICTS(interpreter).ITEMS, DICTS(interpreter).numfree, dead[A_DICT]) &&
           IS_ON_TOP(KEYS(interpreter), KEYS_COUNT(interpreter), dead_keys) && SLICE(interpreter) == dead[A_SLICE] &&
           CONTEXTS(interpreter).CONTEXT_ITEMS == dead[A_CONTEXT];
}

#endif

/* Making an object takes one from its list, so there is room for it even if that was full. */
bool hp_free_lists_find(PyInterpreterState *interpreter)
{
    PyObject *made[KINDS] = {
        [A_FLOAT] = PyFloat_FromDouble(0.5),
        [A_TUPLE] = PyTuple_Pack(1, Py_None),
        [A_LIST] = PyList_New(0),
        [A_DICT] = Py_BuildValue("{sO}", "k", Py_None),
        [A_SLICE] = PySlice_New(NULL, NULL, NULL),
        [A_CONTEXT] = PyContext_New(),
        [A_METHOD] = PyMethod_New(Py_None, Py_None),
    };
    dead_keys = made[A_DICT] ? ((PyDictObject *)made[A_DICT])->ma_keys : NULL;
    for (int kind = 0; kind < KINDS; kind++) {
        dead[kind] = made[kind];
        Py_XDECREF(made[kind]);
    }
    if (PyErr_Occurred())
        return false;
    return HP_IS_FREE_THREADED ? holds_the_dead(interpreter) : hp_probe_find(interpreter, HP_FREE_LISTS, holds_the_dead);
}
