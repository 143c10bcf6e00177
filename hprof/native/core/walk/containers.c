/* The edges of sequences, sets, dicts and attributes. */
#include "walk/walk.h"

#define BEAT_EVERY 0xFFFF

void hp_describe_items(PyObject **items, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        hp_edge(items[i], HP_EDGE_ITEM, (uint64_t)i);
        if ((i & BEAT_EVERY) == BEAT_EVERY)
            hp_heartbeat++;
    }
}

void hp_describe_set(PyObject *object)
{
    PySetObject *set = (PySetObject *)object;
    for (Py_ssize_t i = 0; i <= set->mask; i++) {
        if (set->table[i].hash != -1) /* else a deleted entry */
            hp_edge(set->table[i].key, HP_EDGE_MEMBER, 0);
        if ((i & BEAT_EVERY) == BEAT_EVERY)
            hp_heartbeat++;
    }
}

/* The code of a module or class body is gone once it has run. The names that it bound are interned. */
static hp_name declared_name(PyObject *key)
{
    return PyUnicode_Check(key) && ((PyASCIIObject *)key)->state.interned ? hp_code_name(key) : hp_attribute_name(key);
}

void hp_describe_dict(PyObject *object)
{
    PyDictObject *dict = (PyDictObject *)object;
    bool is_split = dict->ma_values != NULL, is_view = is_split && hp_values_are_inline(dict->ma_values);
    hp_walk.row.length = (uint64_t)dict->ma_used;
    if (is_split && !is_view)
        hp_owns(hp_values_buffer(dict->ma_values, dict->ma_keys));
    if (!is_split && dict->ma_keys->dk_refcnt == 1)
        hp_owns(hp_keys_buffer(dict->ma_keys));

    bool has_attributes = is_split || hp_has_tag(object, HP_TAG_ATTRIBUTES);
    bool is_declared = hp_has_tag(object, HP_TAG_DECLARED);
    unsigned kind = has_attributes ? HP_EDGE_ATTRIBUTE : is_declared ? HP_EDGE_GLOBAL : HP_EDGE_VALUE;
    hp_entries entries = hp_dict_entries(object);
    for (size_t i = 0; i < entries.count; i++) {
        PyObject *key = entries.keys[i * entries.key_stride], *value = entries.values[i * entries.value_stride];
        if (value == NULL)
            continue;
        hp_name name = is_declared      ? declared_name(key)
                       : has_attributes ? hp_attribute_name(key)
                       : hp_walk.options.is_private ? 0 : hp_value_name(key);
        if (!is_split) /* else the keys are the class's */
            hp_edge(key, HP_EDGE_KEY, 0);
        hp_edge(value, is_view ? kind | HP_EDGE_UNCOUNTED : kind, name);
        if ((i & BEAT_EVERY) == BEAT_EVERY)
            hp_heartbeat++;
    }
}

void hp_describe_attributes(PyObject *object)
{
    hp_managed managed = hp_managed_attributes(object);
    PyDictKeysObject *keys = ((PyHeapTypeObject *)Py_TYPE(object))->ht_cached_keys;
    if (managed.values != NULL) {
        hp_buffer buffer = hp_values_buffer(managed.values, keys);
        if (hp_values_are_inline(managed.values))
            hp_walk.row.size += buffer.size;
        else
            hp_owns(buffer);
    }
    if (managed.values_are_valid) {
        hp_entries entries = hp_entries_of(keys, managed.values);
        for (size_t i = 0; i < entries.count; i++)
            if (entries.values[i] != NULL)
                hp_reference(entries.values[i], HP_EDGE_ATTRIBUTE, hp_attribute_name(entries.keys[i * entries.key_stride]));
    }
    if (managed.dict != NULL) {
        hp_namespace(managed.dict, true, false);
        hp_reference(managed.dict, HP_EDGE_INTERNAL, hp_name_of("__dict__"));
    }
}
