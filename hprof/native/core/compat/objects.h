/* Where objects keep their references and buffers. Everything here only reads. */
#pragma once

#include "compat/layout.h"

#include <internal/pycore_dict.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_object.h>
#include <stdbool.h>
#include <stddef.h>
#include <structmember.h>

#include "base/sanitizers.h"

/* A buffer that one object owns: where its allocation starts, and the bytes that were asked for. */
typedef struct {
    const void *start;
    size_t size;
} hp_buffer;

HP_READS_ANY_MEMORY
static inline bool hp_is_immortal(PyObject *object)
{
#if PY_VERSION_HEX >= 0x030C0000
    return _Py_IsImmortal(object);
#else
    /* Static objects start at 999999999. Frozen code refers to the two bools without counting. */
    return object->ob_refcnt > 900000000 || object->ob_type == &PyBool_Type;
#endif
}

/* The collector's header, and the pointers to a managed dict, come before the object. */
static inline size_t hp_preheader_size(PyTypeObject *type)
{
    return _PyType_PreHeaderSize(type);
}

/* For an object that has the collector's header. Without a GIL there is none, and no list: flags tell. */
static inline bool hp_is_tracked(PyObject *object)
{
#ifdef Py_GIL_DISABLED
    return object->ob_gc_bits & _PyGC_BITS_TRACKED;
#else
    return ((PyGC_Head *)object - 1)->_gc_next != 0;
#endif
}

static inline bool hp_is_flagged_frozen(PyObject *object)
{
#ifdef Py_GIL_DISABLED
    return object->ob_gc_bits & _PyGC_BITS_FROZEN;
#else
    (void)object;
    return false;
#endif
}

/* The collector's lists, where it has any. */
#define HP_HAS_GC_LISTS (!HP_IS_FREE_THREADED)

static inline PyGC_Head *hp_gc_head(PyObject *object)
{
    return (PyGC_Head *)object - 1;
}

HP_READS_ANY_MEMORY
static inline PyGC_Head *hp_gc_next(const PyGC_Head *head)
{
    return (PyGC_Head *)(head->_gc_next & ~(uintptr_t)3);
}

HP_READS_ANY_MEMORY
static inline PyGC_Head *hp_gc_previous(const PyGC_Head *head)
{
    return (PyGC_Head *)(head->_gc_prev & ~(uintptr_t)3);
}

/* Youngest first; the last holds the frozen objects. The incremental collector names its lists
 * differently, but keeps them in the same place. */
#define HP_GC_LISTS 4
static inline PyGC_Head *hp_gc_list(PyInterpreterState *interpreter, int index)
{
    struct gc_generation *frozen = &interpreter->gc.permanent_generation;
#if PY_VERSION_HEX >= 0x030E0000
    return &(frozen - (HP_GC_LISTS - 1 - index))->head;
#else
    return index == HP_GC_LISTS - 1 ? &frozen->head : &interpreter->gc.generations[index].head;
#endif
}

/* The tp_traverse of every class that Python code defines. */
static inline traverseproc hp_class_traverse(void)
{
    return hp_found.class_traverse;
}

/* Integers. */

static inline size_t hp_int_digit_count(PyObject *number)
{
#if PY_VERSION_HEX >= 0x030C0000
    return ((PyLongObject *)number)->long_value.lv_tag >> 3;
#else
    return (size_t)Py_ABS(Py_SIZE(number));
#endif
}

/* False if the magnitude takes more than 64 bits. */
static inline bool hp_int_value(PyObject *number, uint64_t *magnitude, bool *is_negative)
{
#if PY_VERSION_HEX >= 0x030C0000
    const digit *digits = ((PyLongObject *)number)->long_value.ob_digit;
    *is_negative = (((PyLongObject *)number)->long_value.lv_tag & 3) == 2;
#else
    const digit *digits = ((PyLongObject *)number)->ob_digit;
    *is_negative = Py_SIZE(number) < 0;
#endif
    *magnitude = 0;
    for (size_t i = hp_int_digit_count(number); i-- > 0;) {
        if (*magnitude >> (64 - PyLong_SHIFT))
            return false;
        *magnitude = *magnitude << PyLong_SHIFT | digits[i];
    }
    return true;
}

static inline bool hp_is_small_int(const PyObject *object)
{
    return (uintptr_t)object - hp_found.small_ints < sizeof _Py_SINGLETON(small_ints);
}

/* Text and bytes. */

static inline bool hp_str_has_characters(PyObject *text)
{
    return ((PyASCIIObject *)text)->state.compact || ((PyUnicodeObject *)text)->data.any != NULL;
}

static inline hp_buffer hp_str_wide_copy(PyObject *text)
{
#if PY_VERSION_HEX < 0x030C0000
    PyASCIIObject *head = (PyASCIIObject *)text;
    if (head->wstr != NULL && !(hp_str_has_characters(text) && (void *)head->wstr == PyUnicode_DATA(text))) {
        bool is_plain = PyUnicode_IS_COMPACT_ASCII(text);
        Py_ssize_t length = is_plain ? head->length : ((PyCompactUnicodeObject *)text)->wstr_length;
        return (hp_buffer){head->wstr, (size_t)(length + 1) * sizeof(wchar_t)};
    }
#endif
    (void)text;
    return (hp_buffer){0};
}

static inline hp_buffer hp_bytearray_buffer(PyByteArrayObject *array)
{
#if PY_VERSION_HEX >= 0x030F0000 /* a bytes object that nothing else sees */
    size_t header = offsetof(PyBytesObject, ob_sval) + 1;
    return array->ob_alloc ? (hp_buffer){array->ob_bytes_object, header + (size_t)array->ob_alloc} : (hp_buffer){0};
#else
    return (hp_buffer){array->ob_bytes, (size_t)array->ob_alloc};
#endif
}

/* Lists. Without a GIL, their items follow a word that repeats the capacity. */
#define HP_LIST_HEADER_BYTES (HP_IS_FREE_THREADED ? sizeof(Py_ssize_t) : 0)

static inline hp_buffer hp_list_buffer(const PyListObject *list)
{
    if (HP_IS_FREE_THREADED && list->ob_item == NULL)
        return (hp_buffer){0};
    return (hp_buffer){(char *)list->ob_item - HP_LIST_HEADER_BYTES,
                       HP_LIST_HEADER_BYTES + (size_t)Py_MAX(list->allocated, 0) * sizeof(PyObject *)};
}

/* Dicts and attributes. */

static inline bool hp_is_dict_type(PyTypeObject *type)
{
#if PY_VERSION_HEX >= 0x030F0000
    if (type == &PyFrozenDict_Type)
        return true;
#endif
    return type == &PyDict_Type;
}

/* Entry i has keys[i * key_stride] and values[i * value_stride], and is unused if its value is NULL. */
typedef struct {
    PyObject **keys, **values;
    size_t key_stride, value_stride, count;
} hp_entries;

static inline hp_entries hp_entries_of(PyDictKeysObject *keys, PyDictValues *split_values)
{
    PyObject **first = (PyObject **)(keys->dk_indices + ((size_t)1 << keys->dk_log2_index_bytes));
    size_t count = (size_t)keys->dk_nentries;
    if (split_values != NULL)
        return (hp_entries){first, split_values->values, 2, 1, count};
    if (keys->dk_kind == DICT_KEYS_GENERAL)
        return (hp_entries){first + 1, first + 2, 3, 3, count};
    return (hp_entries){first, first + 1, 2, 2, count};
}

static inline hp_entries hp_dict_entries(PyObject *dict)
{
    return hp_entries_of(((PyDictObject *)dict)->ma_keys, ((PyDictObject *)dict)->ma_values);
}

static inline hp_buffer hp_keys_buffer(PyDictKeysObject *keys)
{
    size_t entry = keys->dk_kind == DICT_KEYS_GENERAL ? sizeof(PyDictKeyEntry) : sizeof(PyDictUnicodeEntry);
    size_t capacity = ((size_t)2 << keys->dk_log2_size) / 3;
    return (hp_buffer){keys, sizeof *keys + ((size_t)1 << keys->dk_log2_index_bytes) + capacity * entry};
}

/* Whether the values lie inside their instance, and not in a buffer of their own. */
static inline bool hp_values_are_inline(const PyDictValues *values)
{
#if PY_VERSION_HEX >= 0x030D0000
    return values->embedded;
#else
    (void)values;
    return false;
#endif
}

static inline hp_buffer hp_values_buffer(const PyDictValues *values, const PyDictKeysObject *keys)
{
#if PY_VERSION_HEX >= 0x030D0000
    (void)keys;
    return (hp_buffer){values, _Py_SIZE_ROUND_UP((size_t)values->capacity, 8) + ((size_t)values->capacity + 1) * 8};
#else
    /* The capacity is not kept. It is at least the class's present one, and the prefix bounds it too. */
    size_t prefix = ((const uint8_t *)values)[-1];
    size_t capacity = (size_t)Py_MAX(keys->dk_nentries + keys->dk_usable, (Py_ssize_t)prefix - 9);
    return (hp_buffer){(const char *)values - prefix, prefix + capacity * 8};
#endif
}

/* An instance whose type has Py_TPFLAGS_MANAGED_DICT. Its dict may be a view of its inline values. */
typedef struct {
    PyObject *dict;
    PyDictValues *values; /* the memory that the instance owns */
    bool values_are_valid;
} hp_managed;

static inline hp_managed hp_managed_attributes(PyObject *object)
{
    PyObject *word = ((PyObject **)object)[HP_IS_FREE_THREADED ? -1 : -3];
#if PY_VERSION_HEX >= 0x030D0000
    if (!(Py_TYPE(object)->tp_flags & Py_TPFLAGS_INLINE_VALUES))
        return (hp_managed){word, NULL, false};
    PyDictValues *values = (PyDictValues *)((char *)object + Py_TYPE(object)->tp_basicsize);
    return (hp_managed){word, values, values->valid};
#elif PY_VERSION_HEX >= 0x030C0000
    if ((uintptr_t)word & 1)
        return (hp_managed){NULL, (PyDictValues *)((char *)word + 1), true};
    return (hp_managed){word, NULL, false};
#else
    PyDictValues *values = ((PyDictValues **)object)[-4];
    return (hp_managed){word, values, values != NULL};
#endif
}

/* Types. */

typedef struct {
    PyObject *dict, *subclasses;
} hp_type_state;

/* The interpreter's own static types keep these in each interpreter; this gives the main one's. */
static inline hp_type_state hp_state_of_type(PyTypeObject *type)
{
#if PY_VERSION_HEX >= 0x030C0000
    if (type->tp_flags & _Py_TPFLAGS_STATIC_BUILTIN) {
        struct types_state *types = &HP_FIELD(PyInterpreterState_Main(), HP_TYPES, types);
        size_t index = (size_t)type->tp_subclasses - 1;
#if PY_VERSION_HEX >= 0x030D0000
        managed_static_type_state *state = &types->builtins.initialized[index];
        if (state->type != type && index < _Py_MAX_MANAGED_STATIC_EXT_TYPES)
            state = &types->for_extensions.initialized[index];
#else
        static_builtin_state *state = &types->builtins[index];
#endif
        return state->type == type ? (hp_type_state){state->tp_dict, state->tp_subclasses} : (hp_type_state){0};
    }
#endif
    return (hp_type_state){type->tp_dict, type->tp_subclasses};
}

/* Code. */

#define HP_CODE_CACHES 4
/* What attributes such as co_code and co_varnames have cached; NULL where nothing is. */
static inline PyObject *hp_code_cache(PyCodeObject *code, int index)
{
#if PY_VERSION_HEX >= 0x030C0000
    return code->_co_cached ? ((PyObject **)code->_co_cached)[index] : NULL;
#else
    return index == 0 ? code->_co_code : NULL;
#endif
}

/* Without a GIL, each thread but one runs a copy of the bytecode. `visit` gets those, and the table of them. */
static inline void hp_each_bytecode_copy(PyCodeObject *code, void (*visit)(hp_buffer buffer))
{
#ifdef Py_GIL_DISABLED
    const _PyCodeArray *copies = code->co_tlbc;
    if (copies == NULL)
        return;
    visit((hp_buffer){copies, offsetof(_PyCodeArray, entries) + (size_t)copies->size * sizeof(char *)});
    for (Py_ssize_t i = 1; i < copies->size; i++)
        visit((hp_buffer){copies->entries[i], (size_t)_PyCode_NBYTES(code)});
#else
    (void)code, (void)visit;
#endif
}
