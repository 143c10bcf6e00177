/* What the walk works out once for each type that has instances. */
#include "walk/walk.h"

#include "walk/hidden.h"

static hp_map known;
struct hp_recent_type hp_recent_types[HP_RECENT_TYPES];

void hp_types_reset(void)
{
    hp_map_free(&known);
    memset(hp_recent_types, 0, sizeof hp_recent_types);
}

static uint32_t write_type(PyTypeObject *type)
{
    static char name[HP_MAX_TEXT], module[HP_MAX_TEXT];
    const char *dot = strrchr(type->tp_name, '.');
    size_t name_size = 0, module_size = 0;
    if (type->tp_flags & Py_TPFLAGS_HEAPTYPE) {
        name_size = hp_encode_text(((PyHeapTypeObject *)type)->ht_qualname, name, sizeof name);
        module_size = hp_encode_text(hp_find_in_dict(type->tp_dict, "__module__"), module, sizeof module);
    }
    if (name_size == 0)
        memcpy(name, dot ? dot + 1 : type->tp_name, name_size = strnlen(dot ? dot + 1 : type->tp_name, sizeof name));
    if (module_size == 0 && dot != NULL)
        memcpy(module, type->tp_name, module_size = Py_MIN((size_t)(dot - type->tp_name), sizeof module));
    if (module_size == 0)
        module_size = strlen(strcpy(module, "builtins"));
    return hp_type_row(name, name_size, module, module_size, type);
}

/* The shape that comes from this very type, and not from its bases. */
static hp_shape own_shape(PyTypeObject *type)
{
    const struct {
        PyTypeObject *type;
        hp_shape shape;
    } shapes[] = {
        {&PyUnicode_Type, HP_SHAPE_STR},         {&PyLong_Type, HP_SHAPE_INT},
        {&PyFloat_Type, HP_SHAPE_FLOAT},         {&PyBytes_Type, HP_SHAPE_BYTES},
        {&PyByteArray_Type, HP_SHAPE_BYTEARRAY}, {&PyTuple_Type, HP_SHAPE_TUPLE},
        {&PyList_Type, HP_SHAPE_LIST},           {&PySet_Type, HP_SHAPE_SET},
        {&PyFrozenSet_Type, HP_SHAPE_SET},       {&PyType_Type, HP_SHAPE_TYPE},
        {&PyModule_Type, HP_SHAPE_MODULE},       {&PyFunction_Type, HP_SHAPE_FUNCTION},
        {&PyCode_Type, HP_SHAPE_CODE},           {&PyFrame_Type, HP_SHAPE_FRAME},
        {&PyGen_Type, HP_SHAPE_GENERATOR},       {&PyCoro_Type, HP_SHAPE_GENERATOR},
        {&PyAsyncGen_Type, HP_SHAPE_GENERATOR},  {&_PyWeakref_RefType, HP_SHAPE_WEAKREF},
        {&_PyWeakref_ProxyType, HP_SHAPE_WEAKREF}, {&_PyWeakref_CallableProxyType, HP_SHAPE_WEAKREF},
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(shapes); i++)
        if (shapes[i].type == type)
            return shapes[i].shape;
    return hp_is_dict_type(type) ? HP_SHAPE_DICT : HP_SHAPE_PLAIN;
}

/* The first name for an offset stands. */
static void add_field(hp_type *facts, Py_ssize_t offset, const char *name, unsigned kind)
{
    PyTypeObject *type = facts->type;
    if (offset < (Py_ssize_t)sizeof(PyObject) || offset == type->tp_weaklistoffset || offset == type->tp_dictoffset ||
        (kind & HP_EDGE_GUESSED && offset + 8 > type->tp_basicsize))
        return;
    for (uint32_t i = 0; i < facts->field_count; i++)
        if (facts->fields[i].offset == offset)
            return;
    hp_heartbeat++;
    facts->fields = hp_scratch_for_one_more(facts->fields, facts->field_count, sizeof *facts->fields);
    facts->fields[facts->field_count++] = (hp_field){(uint32_t)offset, hp_name_of(name), (uint8_t)kind};
    facts->least_size = Py_MAX(facts->least_size, facts->preheader + (uint32_t)offset + 8);
}

static void add_declared_fields(hp_type *facts, PyTypeObject *ancestor)
{
    const hp_library_type *library =
        ancestor->tp_traverse == hp_class_traverse() ? NULL : hp_library_type_of(ancestor);
    if (library != NULL) {
        facts->unnamed_kind = library->unnamed_kind ? library->unnamed_kind : facts->unnamed_kind;
        facts->describe_more = facts->describe_more ? facts->describe_more : library->describe_more;
        for (const hp_named_offset *field = library->fields; field->name != NULL; field++)
            add_field(facts, field->offset, field->name, field->kind);
    }
    if (ancestor == &PyType_Type || ancestor == &PyCode_Type) /* code.c names theirs */
        return;
    for (const PyMemberDef *member = ancestor->tp_members; member != NULL && member->name != NULL; member++)
        if (member->type == T_OBJECT || member->type == T_OBJECT_EX)
            add_field(facts, member->offset, member->name,
                      HP_EDGE_SLOT | (PyType_IS_GC(ancestor) ? 0 : HP_EDGE_HIDDEN));
}

static void add_getter_fields(hp_type *facts, PyTypeObject *ancestor)
{
    for (const PyGetSetDef *property = ancestor->tp_getset; property != NULL && property->name != NULL; property++)
        if (property->get != NULL)
            add_field(facts, hp_offset_read_by(property->get), property->name, HP_EDGE_SLOT | HP_EDGE_GUESSED);
}

/* Decides how much tp_traverse is needed for, given the innermost type that C code defines. */
static void plan_traversal(hp_type *facts, PyTypeObject *native, PyTypeObject *shaped)
{
    bool has_own_traverse = native->tp_traverse != NULL &&
        (shaped == NULL || native->tp_traverse != shaped->tp_traverse);
    bool shape_is_complete = facts->shape <= HP_SHAPE_SET || facts->shape == HP_SHAPE_CODE;
    facts->calls_traverse = PyType_IS_GC(facts->type) && (has_own_traverse || !shape_is_complete);
    if (has_own_traverse && facts->shape >= HP_SHAPE_TUPLE && facts->shape <= HP_SHAPE_SET &&
        facts->shape != HP_SHAPE_DICT) {
        facts->traverses_items = facts->calls_traverse;
        facts->unnamed_kind = facts->shape == HP_SHAPE_LIST ? HP_EDGE_ITEM : HP_EDGE_MEMBER;
    }
    if (facts->shape == HP_SHAPE_PLAIN && native->tp_basicsize > (Py_ssize_t)sizeof(PyObject))
        facts->opaque_size = (uint32_t)native->tp_basicsize;
}

static hp_type *inspect(PyTypeObject *type)
{
    hp_type *facts = hp_scratch(sizeof *facts);
    facts->type = type;
    facts->preheader = (uint32_t)hp_preheader_size(type);
    facts->fixed_size = facts->preheader + (uint32_t)type->tp_basicsize;
    PyTypeObject *native = type, *shaped = type;
    while (native->tp_traverse == hp_class_traverse() && native->tp_base != NULL)
        native = native->tp_base;
    while (shaped != NULL && (facts->shape = own_shape(shaped)) == HP_SHAPE_PLAIN)
        shaped = shaped->tp_base;
    facts->is_python_class = native != type;
    plan_traversal(facts, native, shaped);

    for (PyTypeObject *ancestor = type; ancestor != NULL; ancestor = ancestor->tp_base)
        add_declared_fields(facts, ancestor);
    for (PyTypeObject *ancestor = native; ancestor != shaped && facts->calls_traverse; ancestor = ancestor->tp_base)
        add_getter_fields(facts, ancestor);
    hp_find_layouts(facts);
    hp_find_bound(facts);
    hp_find_details(facts);
    if (facts->layout_count > 0 || facts->describe_more != NULL)
        facts->opaque_size = 0;
    facts->is_leaf = type == &PyUnicode_Type || type == &PyLong_Type || type == &PyFloat_Type || type == &PyBytes_Type;
    hp_find_hidden_fields(facts);
    facts->has_extras = facts->layout_count > 0 || facts->bounded_by || facts->describe_more || facts->describe_details;
    bool has_only_items = (type == &PyTuple_Type || type == &PyList_Type || type == &PyDict_Type) && !facts->has_extras &&
                          !facts->calls_traverse && facts->field_count == 0;
    facts->sole_shape = facts->is_leaf || has_only_items ? facts->shape : HP_SHAPE_PLAIN;
    facts->id = write_type(type);
    return facts;
}

hp_type *hp_inspect_type(PyTypeObject *type)
{
    if (!hp_is_type(type))
        return NULL;
    hp_type *facts = (hp_type *)hp_map_get(&known, (uintptr_t)type);
    if (facts == NULL) {
        facts = inspect(type);
        *hp_map_slot(&known, (uintptr_t)type) = (uintptr_t)facts;
    }
    return facts;
}
