/* The objects that make up a program: classes, modules, functions and code. */
#include "walk/walk.h"

#include "walk/hidden.h"

#define MAX_ABSORBED_DEPTH 32

static void internal(PyObject *target, const char *name)
{
    if (target != NULL)
        hp_reference(target, HP_EDGE_INTERNAL, hp_name_of(name));
}

static void describe_heap_type(PyHeapTypeObject *type)
{
    hp_walk.row.name = hp_code_name(type->ht_qualname);
    internal(type->ht_name, "__name__");
    internal(type->ht_qualname, "__qualname__");
    internal(type->ht_slots, "__slots__");
    internal(type->ht_module, "module");
    if (type->ht_type.tp_doc != NULL && type->ht_type.tp_traverse == hp_class_traverse())
        hp_owns((hp_buffer){type->ht_type.tp_doc, strlen(type->ht_type.tp_doc) + 1});
    if (type->ht_cached_keys == NULL)
        return;
    hp_owns(hp_keys_buffer(type->ht_cached_keys));
    hp_entries entries = hp_entries_of(type->ht_cached_keys, NULL);
    for (size_t i = 0; i < entries.count; i++)
        hp_edge(entries.keys[i * entries.key_stride], HP_EDGE_KEY, 0);
}

void hp_describe_type(PyTypeObject *type)
{
    hp_type_state state = hp_state_of_type(type);
    hp_namespace(state.dict, true, true);
    internal(state.dict, "__dict__");
    internal(state.subclasses, "subclasses");
    internal(type->tp_bases, "__bases__");
    internal(type->tp_mro, "__mro__");
    internal((PyObject *)type->tp_base, "__base__");
    if (type->tp_flags & Py_TPFLAGS_HEAPTYPE) {
        describe_heap_type((PyHeapTypeObject *)type);
        return;
    }
    const char *dot = strrchr(type->tp_name, '.');
    hp_walk.row.name = hp_name_of(dot ? dot + 1 : type->tp_name);
    hp_walk.row.flags |= HP_IS_IMMORTAL;
    hp_walk.row.refcount = 0;
    hp_root(type, HP_ROOT_INTERPRETER, hp_name_of("static types"));
    hp_check_static_type(type);
}

void hp_describe_module(PyObject *object)
{
    PyModuleObject *module = (PyModuleObject *)object;
    PyObject *name = hp_find_in_dict(module->md_dict, "__name__");
    hp_walk.row.name = hp_code_name(name ? name : module->md_name);
    internal(module->md_name, "name");
    hp_owns((hp_buffer){module->md_state, 0});
}

void hp_describe_function(PyFunctionObject *function)
{
    PyCodeObject *code = (PyCodeObject *)function->func_code;
    hp_namespace(function->func_globals, false, true);
    if (code == NULL)
        return;
    hp_walk.row.name = hp_code_name(code->co_qualname);
    /* The closure is a tuple, which can't name its cells. */
    PyObject *closure = function->func_closure;
    for (int i = 0; closure != NULL && i < code->co_nfreevars && i < Py_SIZE(closure); i++) {
        PyObject *name = PyTuple_GET_ITEM(code->co_localsplusnames, code->co_nlocalsplus - code->co_nfreevars + i);
        hp_edge(PyTuple_GET_ITEM(closure, i), HP_EDGE_CELL | HP_EDGE_UNCOUNTED, hp_code_name(name));
    }
}

static void describe_parts(PyCodeObject *code, int depth);

/* Without `internals`, a code object takes in the parts that nothing else refers to. */
static void part(PyObject *target, const char *name, int depth)
{
    if (target == NULL)
        return;
    if (hp_walk.options.internals) {
        hp_reference(target, HP_EDGE_INTERNAL, hp_name_of(name));
        return;
    }
    bool is_plain = PyTuple_CheckExact(target) || PyCode_Check(target) || PyBytes_CheckExact(target) ||
                    PyUnicode_CheckExact(target);
    if (!is_plain || hp_is_immortal(target) || hp_refcount(target) != 1 || depth > MAX_ABSORBED_DEPTH ||
        !hp_mark(&hp_walk.reached, HP_GRAIN, target)) {
        if (!hp_is_immortal(target))
            hp_reference(target, HP_EDGE_INTERNAL, 0);
        return;
    }
    const hp_type *type = hp_type_of(target);
    if (PyObject_GC_IsTracked(target))
        hp_note_follower(target);
    hp_owns((hp_buffer){(char *)target - type->preheader, hp_inline_size(target, type)});
    if (PyCode_Check(target))
        describe_parts((PyCodeObject *)target, depth + 1);
    for (Py_ssize_t i = 0; PyTuple_CheckExact(target) && i < Py_SIZE(target); i++)
        part(PyTuple_GET_ITEM(target, i), NULL, depth + 1);
}

static void describe_parts(PyCodeObject *code, int depth)
{
    hp_each_bytecode_copy(code, hp_owns);
    hp_appears_in_code(code->co_names);
    hp_appears_in_code(code->co_localsplusnames);
    part(code->co_consts, "co_consts", depth);
    part(code->co_names, "co_names", depth);
    part(code->co_localsplusnames, "co_localsplusnames", depth);
    part(code->co_localspluskinds, "co_localspluskinds", depth);
    part(code->co_exceptiontable, "co_exceptiontable", depth);
    part(code->co_linetable, "co_linetable", depth);
    part(code->co_filename, "co_filename", depth);
    part(code->co_name, "co_name", depth);
    part(code->co_qualname, "co_qualname", depth);
    for (int i = 0; i < HP_CODE_CACHES; i++)
        part(hp_code_cache(code, i), "cache", depth);
}

void hp_describe_code(PyCodeObject *code)
{
    hp_walk.row.name = hp_code_name(code->co_qualname);
    describe_parts(code, 0);
}
