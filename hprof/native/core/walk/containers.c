/* The edges of sequences, sets, dicts and attributes. */
#include "walk/walk.h"

#define BEAT_EVERY 0xFFFF

/* The items of a wide container would flood the stack, so they are read again later, some at a time. */
#define WIDE 2048
#define ITEMS_AT_ONCE 1024

struct hp_wide {
    PyObject **items;
    size_t stride, count;
    struct hp_wide *next;
};

static bool put_off(PyObject **items, size_t stride, size_t count)
{
    if (count < WIDE || hp_walk.filters_edges)
        return false;
    struct hp_wide *wide = hp_scratch(sizeof *wide);
    *wide = (struct hp_wide){items, stride, count, hp_walk.wide};
    hp_walk.wide = wide;
    return true;
}

static inline void item_edge(bool is_put_off, PyObject *target, unsigned kind, uint64_t name)
{
    if (!is_put_off)
        hp_edge(target, kind, name);
    else if (hp_is_address(target))
        hp_edge_row(target, kind, name);
}

static void reach_items(void *context)
{
    const struct hp_wide *wide = context;
    for (size_t i = 0; i < wide->count; i++, hp_heartbeat++) {
        if (hp_is_address(wide->items[i * wide->stride]))
            hp_reach(wide->items[i * wide->stride]);
        if (hp_walk.depth >= ITEMS_AT_ONCE)
            hp_describe_stack();
    }
}

bool hp_reach_wide_items(void)
{
    struct hp_wide *wide = hp_walk.wide;
    if (wide == NULL)
        return false;
    hp_walk.wide = wide->next;
    hp_attempt(reach_items, wide);
    hp_describe_stack();
    return true;
}

void hp_describe_items(PyObject **items, Py_ssize_t count)
{
    bool is_put_off = count > 0 && put_off(items, 1, (size_t)count);
    for (Py_ssize_t i = 0; i < count; i++) {
        item_edge(is_put_off, items[i], HP_EDGE_ITEM, (uint64_t)i);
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
        hp_owns_table(hp_keys_buffer(dict->ma_keys), hp_dict_entries(object));

    bool has_attributes = is_split || hp_has_tag(object, HP_TAG_ATTRIBUTES);
    bool is_declared = hp_has_tag(object, HP_TAG_DECLARED);
    unsigned kind = has_attributes ? HP_EDGE_ATTRIBUTE : is_declared ? HP_EDGE_GLOBAL : HP_EDGE_VALUE;
    hp_entries entries = hp_dict_entries(object);
    bool is_put_off = put_off(entries.keys, entries.key_stride, entries.count) &&
                      put_off(entries.values, entries.value_stride, entries.count);
    for (size_t i = 0; i < entries.count; i++) {
        PyObject *key = entries.keys[i * entries.key_stride], *value = entries.values[i * entries.value_stride];
        if (value == NULL)
            continue;
        hp_name name = is_declared      ? declared_name(key)
                       : has_attributes ? hp_attribute_name(key)
                       : hp_walk.options.is_private ? 0 : hp_value_name(key);
        if (!is_split) /* else the keys are the class's */
            item_edge(is_put_off, key, HP_EDGE_KEY, 0);
        item_edge(is_put_off, value, is_view ? kind | HP_EDGE_UNCOUNTED : kind, name);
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
                hp_reference(entries.values[i], HP_EDGE_ATTRIBUTE,
                             hp_attribute_name(entries.keys[i * entries.key_stride]));
    }
    if (managed.dict != NULL) {
        hp_namespace(managed.dict, true, false);
        hp_reference(managed.dict, HP_EDGE_INTERNAL, hp_name_of("__dict__"));
    }
}
