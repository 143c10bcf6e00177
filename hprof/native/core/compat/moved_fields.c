/* How each group of an interpreter's fields is recognised: by a value that the public API gives too, or else by
 * the types of its neighbours. Each test holds whatever the program has done, or hprof would decline for nothing. */
#include "compat/moved_fields.h"

#include "compat/free_list_fields.h"
#include "compat/free_threading_test.h"
#include "compat/holders.h"
#include "compat/objects.h"
#include "compat/pools.h"
#include "compat/probe.h"

static bool is_dict(const void *word)
{
    return hp_probe_is_a(word, Py_TPFLAGS_DICT_SUBCLASS);
}

static bool is_list(const void *word)
{
    return hp_probe_is_a(word, Py_TPFLAGS_LIST_SUBCLASS);
}

static bool is_list_or_null(const void *word)
{
    return word == NULL || is_list(word);
}

static bool has_imports(PyInterpreterState *interpreter)
{
    return hp_modules_of(interpreter) == PyImport_GetModuleDict() &&
           is_list_or_null(hp_extension_modules_of(interpreter)) &&
           is_dict(HP_FIELD(interpreter, HP_IMPORTS, sysdict)) && is_dict(HP_FIELD(interpreter, HP_IMPORTS, builtins));
}

static bool has_codecs(PyInterpreterState *interpreter)
{
    hp_codecs codecs = hp_codecs_of(interpreter);
    return is_list(codecs.search_path) && is_dict(codecs.search_cache) && is_dict(codecs.error_registry);
}

static bool has_dicts(PyInterpreterState *interpreter)
{
    PyObject *dict = PyInterpreterState_GetDict(interpreter);
    return dict != NULL && HP_FIELD(interpreter, HP_DICTS, dict) == dict &&
           is_dict(HP_FIELD(interpreter, HP_DICTS, builtins_copy));
}

static bool has_exit_handlers(PyInterpreterState *interpreter)
{
    const struct atexit_state *state = &HP_FIELD(interpreter, HP_HANDLERS, atexit);
#if PY_VERSION_HEX >= 0x030E0000
    return is_list(state->callbacks);
#else
    return state->ncallbacks >= 0 && state->ncallbacks <= state->callback_len &&
           hp_probe_can_read(state->callbacks, sizeof *state->callbacks);
#endif
}

static bool has_handlers(PyInterpreterState *interpreter)
{
    return hp_probe_is_a(HP_FIELD(interpreter, HP_HANDLERS, warnings.default_action), Py_TPFLAGS_UNICODE_SUBCLASS) &&
           is_dict(HP_FIELD(interpreter, HP_HANDLERS, warnings.once_registry)) &&
           hp_probe_is_object(HP_FIELD(interpreter, HP_HANDLERS, warnings.filters)) &&
           is_list_or_null(HP_FIELD(interpreter, HP_HANDLERS, before_forkers)) &&
           is_list_or_null(HP_FIELD(interpreter, HP_HANDLERS, after_forkers_parent)) &&
           is_list_or_null(HP_FIELD(interpreter, HP_HANDLERS, after_forkers_child)) && has_exit_handlers(interpreter);
}

#if PY_VERSION_HEX >= 0x030C0000

/* A size's pools are in a ring, whose head is two entries of the table that pose as a pool's links. */
HP_READS_ANY_MEMORY
static bool is_pymalloc(const struct _obmalloc_state *state)
{
    if (!hp_probe_can_read(state, offsetof(struct _obmalloc_state, usage)))
        return false;
    for (size_t i = 0; i < 2 * NB_SMALL_SIZE_CLASSES; i += 2) {
        const char *head = (const char *)&state->pools.used[i] - offsetof(struct pool_header, nextpool);
        const struct pool_header *first = state->pools.used[i];
        if ((const char *)first != head &&
            (!hp_probe_can_read(first, sizeof *first) || (const char *)first->prevpool != head))
            return false;
    }
    return state->mgmt.narenas_currently_allocated <= state->mgmt.maxarenas &&
           (state->mgmt.maxarenas == 0 || hp_probe_can_read(state->mgmt.arenas, sizeof *state->mgmt.arenas));
}

/* A build without pymalloc has no state for it. */
static bool has_pymalloc(PyInterpreterState *interpreter)
{
    return hp_pymalloc_of(interpreter) == NULL || is_pymalloc(hp_pymalloc_of(interpreter));
}

static bool is_state_of(PyTypeObject *type)
{
    PyObject *dict = PyType_GetDict(type);
    bool is_same = hp_state_of_type(type).dict == dict;
    Py_XDECREF(dict);
    return is_same;
}

static bool has_types(PyInterpreterState *Py_UNUSED(interpreter))
{
    return is_state_of(&PyBaseObject_Type) && is_state_of((PyTypeObject *)PyExc_ValueError);
}

static bool is_table_of_interned_strings(PyObject *table)
{
    if (!is_dict(table))
        return false;
    PyObject *text = PyUnicode_InternFromString("hprof.native");
    bool has_it = text != NULL && PyDict_GetItem(table, text) == text;
    Py_XDECREF(text);
    return has_it;
}

static bool has_caches(PyInterpreterState *interpreter)
{
    if (!is_table_of_interned_strings(hp_interned_strings(interpreter)))
        return false;
    for (int tool = 0; tool < PY_MONITORING_TOOL_IDS; tool++)
        for (int event = 0; event < _PY_MONITORING_EVENTS; event++) {
            PyObject *callback = HP_FIELD(interpreter, HP_CACHES, monitoring_callables)[tool][event];
            if (callback != NULL && !hp_probe_is_object(callback))
                return false;
        }
    return true;
}

#endif

const char *hp_find_moved_fields(PyInterpreterState *interpreter)
{
    static const struct {
        hp_field_group group;
        bool (*is_right)(PyInterpreterState *);
        const char *name;
    } searches[] = {
        {HP_IMPORTS, has_imports, "modules"},
        {HP_CODECS, has_codecs, "codecs"},
        {HP_DICTS, has_dicts, "extensions' state"},
        {HP_HANDLERS, has_handlers, "fork and exit handlers"},
#if PY_VERSION_HEX >= 0x030C0000
        {HP_TYPES, has_types, "static types"},
        {HP_CACHES, has_caches, "interned strings"},
#endif
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(searches); i++)
        if (!hp_probe_find(interpreter, searches[i].group, searches[i].is_right))
            return searches[i].name;
    if (!hp_free_lists_find(interpreter))
        return "free lists";
    const char *unknown = hp_test_free_threading(interpreter);
    if (unknown != NULL)
        return unknown;
#if PY_VERSION_HEX >= 0x030C0000
    if (!has_pymalloc(interpreter))
        return "allocator";
#endif
    return is_list_or_null(HP_FIELD(interpreter, HP_FREE_LISTS, audit_hooks)) ? NULL : "audit hooks";
}
