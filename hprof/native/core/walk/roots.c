/* Starts the walk from each named root. hprof's own modules, threads and frames come last, so that what only
 * they keep alive can be told from what the program does. */
#include "walk/walk.h"

#include "compat/holders.h"

static bool is_own_name(PyObject *name)
{
    return name != NULL && PyUnicode_Check(name) && PyUnicode_IS_COMPACT_ASCII(name) &&
           (strcmp(PyUnicode_DATA(name), "hprof") == 0 || strncmp(PyUnicode_DATA(name), "hprof.", 6) == 0);
}

bool hp_is_own_globals(PyObject *globals)
{
    return is_own_name(hp_find_in_dict(globals, "__name__"));
}

/* Marked as reached, so that the walk stops at them, but not described yet. */
static struct held_back {
    PyObject *object;
    struct held_back *next;
} *own;

static void hold_back(PyObject *object)
{
    if (object == NULL || !hp_mark(&hp_walk.reached, HP_GRAIN, object))
        return;
    hp_mark(&hp_walk.own, HP_GRAIN, object);
    struct held_back *entry = hp_scratch(sizeof *entry);
    *entry = (struct held_back){object, own};
    own = entry;
}

/* With it go the instances of hprof's classes in its globals, such as the profiler, which many refer to. */
static void hold_back_module(PyModuleObject *module)
{
    hold_back((PyObject *)module);
    hold_back(module->md_dict);
    hp_entries entries = hp_dict_entries(module->md_dict);
    for (size_t i = 0; i < entries.count; i++) {
        PyObject *value = entries.values[i * entries.value_stride];
        if (value != NULL && Py_TYPE(value)->tp_flags & Py_TPFLAGS_HEAPTYPE &&
            is_own_name(hp_find_in_dict(Py_TYPE(value)->tp_dict, "__module__")))
            hold_back(value);
    }
}

static void tag_globals(PyObject *globals)
{
    hp_namespace(globals, false, true);
    PyObject *file = hp_find_in_dict(globals, "__file__");
    if (file != NULL && PyUnicode_Check(file))
        hp_tag(file, HP_TAG_FILE);
}

static void root_modules(void *interpreter)
{
    PyObject *modules = hp_modules_of(interpreter);
    if (modules == NULL || !PyDict_Check(modules))
        return;
    hp_entries entries = hp_dict_entries(modules);
    for (size_t i = 0; i < entries.count; i++) {
        PyObject *name = entries.keys[i * entries.key_stride], *module = entries.values[i * entries.value_stride];
        if (module == NULL || module == Py_None)
            continue;
        hp_root(module, HP_ROOT_MODULE, hp_code_name(name));
        if (PyModule_Check(module))
            tag_globals(((PyModuleObject *)module)->md_dict);
        if (PyModule_Check(module) && is_own_name(name))
            hold_back_module((PyModuleObject *)module);
        hp_reach(module);
    }
}

static void root_holding(PyObject *object, const char *name)
{
    if (object == NULL)
        return;
    hp_root(object, HP_ROOT_INTERPRETER, hp_name_of(name));
    hp_reach(object);
}

static void edge_to_holding(PyObject *object, const char *name)
{
    hp_edge(object, HP_EDGE_INTERNAL, hp_name_of(name));
}

/* An interned string that is immortal stays for good, so the table is what keeps it. */
static void describe_interned_strings(PyObject *table)
{
    hp_entries entries = hp_dict_entries(table);
    hp_walk.row.length = (uint64_t)((PyDictObject *)table)->ma_used;
    hp_owns(hp_keys_buffer(((PyDictObject *)table)->ma_keys));
    for (size_t i = 0; i < entries.count; i++) {
        PyObject *text = entries.values[i * entries.value_stride];
        if (text != NULL && hp_is_immortal(text) && !hp_is_marked(&hp_walk.reached, text))
            hp_edge(text, HP_EDGE_MEMBER | HP_EDGE_UNCOUNTED, 0);
        hp_heartbeat++;
    }
}

static void begin_table(const void *address, const char *type, const char *name)
{
    hp_root(address, HP_ROOT_INTERPRETER, hp_name_of(name));
    hp_row_begin(address, hp_synthetic_type(type, ""), HP_IS_SYNTHETIC);
}

static void root_interpreter(void *context)
{
    PyInterpreterState *interpreter = context;
    PyObject *interned = hp_interned_strings(interpreter);
    if (interned != NULL && hp_mark(&hp_walk.reached, HP_GRAIN, interned) && PyObject_GC_IsTracked(interned))
        hp_note_follower(interned);
    hp_each_interpreter_holding(interpreter, root_holding);
    hp_each_static_type_holding(interpreter, root_holding);
    begin_table(hp_exit_handlers_address(interpreter), "(exit handlers)", "atexit");
    edge_to_holding(hp_exit_handlers(interpreter, edge_to_holding), "callbacks");
    hp_row_end();
}

static void root_interned_strings(void *interpreter)
{
    PyObject *table = hp_interned_strings(interpreter);
    bool is_shared = interpreter != PyInterpreterState_Main() &&
        table == hp_interned_strings(PyInterpreterState_Main());
    if (table == NULL || is_shared)
        return;
    begin_table(table, "(interned strings)", "interned strings");
    describe_interned_strings(table);
    hp_row_end();
}

static void describe_thread(void *thread)
{
    hp_describe_thread(thread);
}

static void try_root(void (*root)(void *), void *holder)
{
    if (hp_attempt(root, holder))
        return;
    hp_walk.totals.unreadable++;
    if (hp_walk.row.address != NULL)
        hp_row_end();
}

static void root_threads(void *interpreter)
{
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter); thread != NULL; thread = thread->next)
        try_root(describe_thread, thread);
}

static void in_each_interpreter(void (*root)(void *))
{
    HP_EACH_INTERPRETER_NOW(interpreter)
        try_root(root, interpreter);
}

void hp_walk_from_roots(void)
{
    own = NULL;
    in_each_interpreter(root_modules);
    in_each_interpreter(root_threads);
    in_each_interpreter(root_interpreter);
    if (hp_walk.request->embedder_graph != NULL)
        hp_describe_embedder_graph(hp_walk.request->embedder_graph);
    hp_describe_reached();

    hp_walk.phase_flags = HP_IS_OWN;
    hp_walk.filters_edges = true;
    in_each_interpreter(root_threads);
    for (; own != NULL; own = own->next)
        hp_enqueue(own->object);
    hp_describe_reached();
    hp_walk.phase_flags = 0;
    hp_walk.filters_edges = hp_walk.options.simplify;
}

void hp_walk_interned_strings(void)
{
    in_each_interpreter(root_interned_strings);
    hp_describe_reached();
}
