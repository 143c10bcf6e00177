/* Describes one object: its size, what it owns and what it refers to. */
#include "walk/walk.h"

#include "compat/frame_slots.h"
#include "walk/duplicates.h"

/* For functions that are compiled once for each of the commonest shapes, which then is a constant. */
#define FOR_EACH_SHAPE static inline __attribute__((always_inline))

static uint64_t str_inline_size(PyObject *text, const hp_type *type)
{
    if (!PyUnicode_IS_COMPACT(text))
        return type->fixed_size;
    size_t header = PyUnicode_IS_ASCII(text) ? sizeof(PyASCIIObject) : sizeof(PyCompactUnicodeObject);
    return header + ((uint64_t)PyUnicode_GET_LENGTH(text) + 1) * PyUnicode_KIND(text);
}

FOR_EACH_SHAPE uint64_t item_count(PyObject *object, hp_shape shape)
{
    switch (shape) {
    case HP_SHAPE_INT: /* most are made with room for two digits */
        return Py_MAX(hp_int_digit_count(object), PyLong_CheckExact(object) ? 2u : 1u);
    case HP_SHAPE_FRAME:
        return hp_frame_capacity((PyCodeObject *)hp_frame_code_slot(((PyFrameObject *)object)->f_frame).object);
    case HP_SHAPE_GENERATOR:
        return hp_generator_has_frame(object)
                   ? hp_frame_capacity((PyCodeObject *)hp_frame_code_slot(hp_generator_frame(object)).object)
                   : 0;
    default:
        return (uint64_t)Py_ABS(Py_SIZE(object));
    }
}

/* The size of the object's own block, as it was asked for. */
FOR_EACH_SHAPE uint64_t inline_size(PyObject *object, const hp_type *type, hp_shape shape)
{
    if (shape == HP_SHAPE_STR)
        return str_inline_size(object, type);
    uint64_t item_size = (uint64_t)type->type->tp_itemsize;
    if (item_size == 0)
        return type->fixed_size;
    if (shape == HP_SHAPE_TYPE && !(((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE))
        return sizeof(PyTypeObject);
    uint64_t size = type->fixed_size + item_count(object, shape) * item_size;
    if (shape == HP_SHAPE_TYPE || type->is_python_class)
        size = _Py_SIZE_ROUND_UP(size + item_size, 8); /* as PyType_GenericAlloc does */
    return Py_MAX(size, type->least_size);
}

uint64_t hp_inline_size(PyObject *object, const hp_type *type)
{
    return inline_size(object, type, type->shape);
}

FOR_EACH_SHAPE void describe_str(PyObject *text)
{
    if (!PyUnicode_IS_COMPACT_ASCII(text) && hp_str_has_characters(text)) {
        PyCompactUnicodeObject *head = (PyCompactUnicodeObject *)text;
        if (!PyUnicode_IS_COMPACT(text))
            hp_owns((hp_buffer){PyUnicode_DATA(text), ((size_t)head->_base.length + 1) * PyUnicode_KIND(text)});
        if (head->utf8 != PyUnicode_DATA(text))
            hp_owns((hp_buffer){head->utf8, (size_t)head->utf8_length + 1});
    }
    hp_owns(hp_str_wide_copy(text));
    hp_walk.row.length = (uint64_t)PyUnicode_GET_LENGTH(text);
    /* A dump may have the text of a file's name or of an interned string, so it must not tell what equals one. */
    if (hp_has_tag(text, HP_TAG_FILE))
        hp_walk.row.name = hp_code_name(text);
    else if (((PyASCIIObject *)text)->state.interned || !PyUnicode_IS_COMPACT(text))
        return;
    else if (hp_likely(PyUnicode_IS_ASCII(text)))
        hp_count_value(text, (char *)((PyASCIIObject *)text + 1), hp_walk.row.length);
    else
        hp_count_value(text, PyUnicode_DATA(text), hp_walk.row.length * PyUnicode_KIND(text));
}

/* ctypes gives a pointer as an int. */
static void describe_int(PyObject *number)
{
    uint64_t address;
    bool is_negative;
    if (hp_walk.has_blocks && hp_int_value(number, &address, &is_negative))
        hp_suspect_number(address);
}

FOR_EACH_SHAPE void describe_shape(PyObject *object, const hp_type *type, hp_shape shape)
{
    switch (shape) {
    case HP_SHAPE_PLAIN:
        if (type->opaque_size && hp_walk.has_blocks)
            hp_suspect_blocks_in(object, type->opaque_size);
        return;
    case HP_SHAPE_STR:
        describe_str(object);
        break;
    case HP_SHAPE_INT:
        describe_int(object);
        break;
    case HP_SHAPE_BYTES:
        hp_walk.row.length = (uint64_t)Py_SIZE(object);
        if (type->is_leaf)
            hp_count_value(object, PyBytes_AS_STRING(object), hp_walk.row.length);
        break;
    case HP_SHAPE_FLOAT:
        break;
    case HP_SHAPE_BYTEARRAY:
        hp_owns(hp_bytearray_buffer((PyByteArrayObject *)object));
        return;
    case HP_SHAPE_TUPLE:
        hp_walk.row.length = (uint64_t)Py_SIZE(object);
        if (!type->traverses_items)
            hp_describe_items(((PyTupleObject *)object)->ob_item, Py_SIZE(object));
        return;
    case HP_SHAPE_LIST: {
        PyListObject *list = (PyListObject *)object;
        hp_walk.row.length = (uint64_t)Py_SIZE(list);
        hp_owns_table(hp_list_buffer(list),
                      (hp_entries){.values = list->ob_item, .value_stride = 1, .count = (size_t)Py_SIZE(list)});
        if (!type->traverses_items)
            hp_describe_items(list->ob_item, Py_SIZE(list));
        return;
    }
    case HP_SHAPE_DICT:
        hp_describe_dict(object);
        return;
    case HP_SHAPE_SET: {
        PySetObject *set = (PySetObject *)object;
        hp_walk.row.length = (uint64_t)set->used;
        if (set->table != set->smalltable)
            hp_owns_table((hp_buffer){set->table, ((size_t)set->mask + 1) * sizeof(setentry)}, (hp_entries){0});
        if (!type->traverses_items)
            hp_describe_set(object);
        return;
    }
    case HP_SHAPE_TYPE:
        hp_describe_type((PyTypeObject *)object);
        return;
    case HP_SHAPE_MODULE:
        hp_describe_module(object);
        return;
    case HP_SHAPE_FUNCTION:
        hp_describe_function((PyFunctionObject *)object);
        return;
    case HP_SHAPE_CODE:
        hp_describe_code((PyCodeObject *)object);
        return;
    case HP_SHAPE_FRAME:
        hp_describe_frame_object((PyFrameObject *)object);
        return;
    case HP_SHAPE_GENERATOR:
        hp_describe_generator(object);
        return;
    case HP_SHAPE_WEAKREF:
        if (((PyWeakReference *)object)->wr_object != Py_None)
            hp_weak_edge(((PyWeakReference *)object)->wr_object);
        return;
    }
    if (!hp_walk.options.is_private && hp_walk.row.name == 0)
        hp_walk.row.name = hp_value_name(object);
}

/* Says how to name a dict's values. It has no effect once the dict has been described. */
void hp_namespace(PyObject *dict, bool has_attributes, bool is_declared)
{
    if (dict == NULL || !PyDict_Check(dict))
        return;
    if (has_attributes && (is_declared || !hp_has_tag(dict, HP_TAG_DECLARED)))
        hp_tag(dict, HP_TAG_ATTRIBUTES);
    if (is_declared)
        hp_tag(dict, HP_TAG_DECLARED);
}

PyObject *hp_dict_at_offset(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    Py_ssize_t offset = type->tp_dictoffset;
    if (offset < 0) /* counted from the end */
        offset += (Py_ssize_t)_PyObject_VAR_SIZE(type, type->tp_itemsize ? Py_ABS(Py_SIZE(object)) : 0);
    return *(PyObject **)((char *)object + offset);
}

static void describe_instance_dict(PyObject *object, const hp_type *type)
{
    PyObject *dict = hp_dict_at_offset(object);
    hp_namespace(dict, type->shape != HP_SHAPE_MODULE, type->shape == HP_SHAPE_MODULE);
    if (dict != NULL)
        hp_reference(dict, HP_EDGE_INTERNAL | (PyType_IS_GC(type->type) ? 0 : HP_EDGE_HIDDEN), hp_name_of("__dict__"));
}

FOR_EACH_SHAPE bool has_gc_head(PyObject *object, const hp_type *type, hp_shape shape, bool is_sole)
{
    if (is_sole)
        return shape >= HP_SHAPE_TUPLE;
    return PyType_IS_GC(type->type) && (shape != HP_SHAPE_TYPE || ((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE);
}

FOR_EACH_SHAPE uint32_t flags_of(PyObject *object, bool has_gc_head)
{
    uint32_t flags = hp_is_immortal(object) ? HP_IS_IMMORTAL : 0;
    if (!has_gc_head || !hp_is_tracked(object))
        return flags;
    bool is_frozen = hp_is_flagged_frozen(object) || (hp_walk.has_frozen && hp_has_tag(object, HP_TAG_FROZEN));
    return flags | HP_IS_TRACKED | (is_frozen ? HP_IS_FROZEN : 0);
}

static void describe_fields(PyObject *object, const hp_type *type)
{
    for (const hp_field *field = type->fields; field < type->fields + type->field_count; field++)
        hp_reference(*(PyObject **)((char *)object + field->offset), field->kind, field->name);
    unsigned long features = type->type->tp_flags;
    if (features & Py_TPFLAGS_MANAGED_DICT)
        hp_describe_attributes(object);
    else if (type->type->tp_dictoffset != 0 && type->shape != HP_SHAPE_TYPE)
        describe_instance_dict(object, type);
    /* An instance that has no tp_traverse may leave it to its owner to report this reference. */
    if (features & Py_TPFLAGS_HEAPTYPE)
        hp_reference((PyObject *)type->type,
                     features & Py_TPFLAGS_HAVE_GC ? HP_EDGE_TYPE : HP_EDGE_TYPE | HP_EDGE_UNCOUNTED, 0);
    if (hp_likely(!type->has_extras))
        return;
    if (type->describe_more != NULL)
        type->describe_more(object);
    if (type->layout_count > 0)
        hp_apply_layouts(object, type);
    if (type->bounded_by != NULL)
        hp_describe_bound(object, type->bounded_by);
    if (type->describe_details != NULL)
        hp_describe_details(object, type);
}

FOR_EACH_SHAPE void describe_as(PyObject *object, hp_type *type, hp_shape shape, bool is_sole)
{
    uint32_t flags = flags_of(object, has_gc_head(object, type, shape, is_sole));
    if (flags & HP_IS_TRACKED) {
        hp_note_follower(object);
        hp_walk.totals.tracked++;
    }
    if (hp_unlikely(hp_is_being_freed(object)))
        return;
    hp_row_begin(object, type->id, flags);
    hp_walk.row.refcount = flags & HP_IS_IMMORTAL ? 0 : hp_refcount(object);
    hp_walk.row.size = type->fixed_size;
    hp_walk.row.size = inline_size(object, type, shape);
    hp_claim_block((char *)object - type->preheader);

    if (!is_sole && type->calls_traverse)
        hp_references_begin(object, type);
    describe_shape(object, type, shape);
    if (!is_sole)
        describe_fields(object, type);
    if (!is_sole && hp_walk.is_matching)
        hp_references_end();
    hp_row_end();
}

void hp_describe(PyObject *object)
{
    hp_type *type = hp_type_of(object);
    if (hp_unlikely(type == NULL))
        hp_give_up();
    switch (type->sole_shape) {
#define DESCRIBE_SOLE(shape) case shape: describe_as(object, type, shape, true); return
    DESCRIBE_SOLE(HP_SHAPE_STR);
    DESCRIBE_SOLE(HP_SHAPE_INT);
    DESCRIBE_SOLE(HP_SHAPE_FLOAT);
    DESCRIBE_SOLE(HP_SHAPE_BYTES);
    DESCRIBE_SOLE(HP_SHAPE_TUPLE);
    DESCRIBE_SOLE(HP_SHAPE_LIST);
    DESCRIBE_SOLE(HP_SHAPE_DICT);
    default:
        describe_as(object, type, type->shape, false);
    }
}
