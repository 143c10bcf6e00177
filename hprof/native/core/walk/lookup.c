/* Finds things in the heap without hashing, comparing or calling any object. */
#include "walk/walk.h"

#include "base/sanitizers.h"
#include "compat/holders.h"

bool hp_text_equals(PyObject *text, const char *ascii)
{
    return text != NULL && PyUnicode_Check(text) && PyUnicode_IS_COMPACT_ASCII(text) &&
           (size_t)PyUnicode_GET_LENGTH(text) == strlen(ascii) && strcmp(PyUnicode_DATA(text), ascii) == 0;
}

PyObject *hp_find_entry(hp_entries entries, const char *key)
{
    for (size_t i = 0; i < entries.count; i++)
        if (entries.values[i * entries.value_stride] && hp_text_equals(entries.keys[i * entries.key_stride], key))
            return entries.values[i * entries.value_stride];
    return NULL;
}

PyObject *hp_find_in_dict(PyObject *dict, const char *key)
{
    return dict != NULL && PyDict_Check(dict) ? hp_find_entry(hp_dict_entries(dict), key) : NULL;
}

HP_READS_ANY_MEMORY
bool hp_is_type(const void *address)
{
    const PyObject *candidate = address;
    for (int i = 0; i < 8 && hp_is_address(candidate); i++) {
        PyTypeObject *metatype = candidate->ob_type;
        if (!hp_is_address(metatype) || !(metatype->tp_flags & Py_TPFLAGS_TYPE_SUBCLASS))
            return false;
        if (metatype == &PyType_Type)
            return true;
        candidate = (PyObject *)metatype;
    }
    return false;
}

HP_READS_ANY_MEMORY
static void check_header(void *address)
{
    PyObject *object = address;
    if (HP_IS_FORBIDDEN(address)) /* ASan's free leaves a small number where the count was */
        hp_give_up();
    if (!(hp_has_plausible_count(object) || hp_is_plausibly_immortal(object)) || !hp_is_type(object->ob_type) ||
        !(object->ob_type->tp_flags & Py_TPFLAGS_READY))
        hp_give_up();
}

bool hp_is_live_object(const void *address)
{
    return hp_is_address(address) && hp_attempt(check_header, (void *)address);
}

PyObject *hp_find_attribute(PyObject *object, const char *name)
{
    for (PyTypeObject *type = Py_TYPE(object); type != NULL; type = type->tp_base)
        for (const PyMemberDef *slot = type->tp_members; slot != NULL && slot->name != NULL; slot++)
            if ((slot->type == T_OBJECT || slot->type == T_OBJECT_EX) && strcmp(slot->name, name) == 0)
                return *(PyObject **)((char *)object + slot->offset);
    if (!(Py_TYPE(object)->tp_flags & Py_TPFLAGS_MANAGED_DICT))
        return Py_TYPE(object)->tp_dictoffset != 0 ? hp_find_in_dict(hp_dict_at_offset(object), name) : NULL;
    hp_managed managed = hp_managed_attributes(object);
    if (!managed.values_are_valid)
        return hp_find_in_dict(managed.dict, name);
    return hp_find_entry(hp_entries_of(((PyHeapTypeObject *)Py_TYPE(object))->ht_cached_keys, managed.values), name);
}

typedef struct {
    PyThreadState *thread;
    char *text;
    size_t size;
} name_search;

static void find_thread_name(void *context)
{
    name_search *search = context;
    PyObject *module = hp_find_in_dict(hp_modules_of(search->thread->interp), "threading");
    if (module == NULL || !PyModule_Check(module))
        return;
    PyObject *active = hp_find_in_dict(((PyModuleObject *)module)->md_dict, "_active");
    if (active == NULL || !PyDict_Check(active))
        return;
    hp_entries entries = hp_dict_entries(active);
    for (size_t i = 0; i < entries.count; i++) {
        PyObject *key = entries.keys[i * entries.key_stride], *thread = entries.values[i * entries.value_stride];
        uint64_t ident;
        bool is_negative;
        if (thread && PyLong_Check(key) && hp_int_value(key, &ident, &is_negative) &&
            ident == search->thread->thread_id)
            search->size = hp_encode_text(hp_find_attribute(thread, "_name"), search->text, HP_MAX_TEXT);
    }
}

size_t hp_thread_name(PyThreadState *thread, char *text)
{
    name_search search = {thread, text, 0};
    hp_attempt(find_thread_name, &search);
    if (search.size == 0 && thread->thread_id == _PyRuntime.main_thread)
        return strlen(strcpy(text, "MainThread"));
    return search.size;
}
