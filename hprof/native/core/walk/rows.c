/* The graph's tables. */
#include "walk/walk.h"

static const hp_column name_columns[] = {{"id", HP_DELTA}, {"text", HP_TEXT}};
static const hp_column type_columns[] =
    {{"id", HP_DELTA}, {"name", HP_TEXT}, {"module", HP_TEXT}, {"address", HP_DELTA8}};
static const hp_column edge_columns[] = {{"target", HP_DELTA8}, {"kind", HP_VARINT}, {"name", HP_VARINT}};
static const hp_column root_columns[] = {{"address", HP_DELTA8}, {"kind", HP_VARINT}, {"name", HP_VARINT}};
static const hp_column owner_columns[] = {{"block", HP_DELTA}, {"object", HP_DELTA8}, {"counted", HP_VARINT}};
static const hp_column bound_columns[] = {{"object", HP_DELTA8}, {"bound", HP_VARINT}, {"length", HP_VARINT}};
static const hp_column growth_columns[] = {
    {"object", HP_DELTA8}, {"stack", HP_VARINT},  {"time_ns", HP_DELTA},    {"entries", HP_VARINT},
    {"ran", HP_VARINT},    {"undone", HP_VARINT}, {"entry_key", HP_DELTA8}, {"entry", HP_DELTA8},
};
static const hp_column hidden_columns[] = {
    {"object", HP_DELTA8}, {"target", HP_DELTA8}, {"place", HP_DELTA8},    {"route", HP_VARINT},
    {"depth", HP_VARINT},  {"doubt", HP_VARINT},  {"library", HP_VARINT},
};
static const hp_column object_columns[] = {
    {"address", HP_DELTA8},  {"type", HP_VARINT},  {"size", HP_VARINT}, {"length", HP_VARINT},
    {"refcount", HP_VARINT}, {"flags", HP_VARINT}, {"name", HP_VARINT}, {"edges", HP_VARINT},
};

/* The small tables, which give meaning to the two large ones, come first. */
#define SMALL_TABLES 6
static const struct {
    hp_table *table;
    const char *name;
    const hp_column *columns;
    int count;
} tables[] = {
    {&hp_walk.names, "names", name_columns, 2}, {&hp_walk.types, "types", type_columns, 4},
    {&hp_walk.roots, "roots", root_columns, 3}, {&hp_walk.owners, "owners", owner_columns, 3},
    {&hp_walk.bounds, "bounds", bound_columns, 3}, {&hp_walk.growths, "growths", growth_columns, 8},
    {&hp_walk.edges, "edges", edge_columns, 3}, {&hp_walk.objects, "objects", object_columns, 8},
    {&hp_walk.hidden, "hidden", hidden_columns, 7},
};

void hp_rows_open(void)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(tables); i++)
        if (!hp_table_open(tables[i].table, hp_walk.writer, tables[i].name, tables[i].columns, tables[i].count))
            hp_walk_fail(ENOMEM);
}

void hp_rows_flush(void)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(tables); i++)
        hp_table_flush(tables[i].table);
}

void hp_rows_close(void)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(tables); i++)
        hp_table_close(tables[i].table);
}

/* The last five columns of the open row. */
void hp_put_long_values(uint64_t edges)
{
    hp_table *objects = &hp_walk.objects;
    hp_table_put(objects, 3, hp_if_possible(hp_walk.row.length));
    hp_table_put(objects, 4, hp_if_possible(hp_walk.row.refcount));
    hp_table_put(objects, 5, hp_walk.row.flags);
    hp_table_put(objects, 6, hp_walk.row.name);
    hp_table_put(objects, 7, edges);
}

void hp_check_objects(void)
{
    hp_table_flush_if_full(&hp_walk.objects);
    if (hp_walk.objects.rows != hp_walk.objects.flushed_rows)
        return;
    /* A dump that is cut a little after this chunk can still name what is in it. */
    for (size_t i = 0; i < SMALL_TABLES; i++)
        hp_table_flush(tables[i].table);
    *hp_walk.request->progress = hp_walk.objects.rows;
}

void hp_root(const void *address, int kind, hp_name name)
{
    hp_table_put_address(&hp_walk.roots, 0, address);
    hp_table_put(&hp_walk.roots, 1, (uint64_t)kind);
    hp_table_put(&hp_walk.roots, 2, name);
    hp_table_end_row(&hp_walk.roots);
}

uint32_t hp_type_row(const char *name, size_t name_size, const char *module, size_t module_size, const void *address)
{
    hp_table *types = &hp_walk.types;
    hp_table_put_delta(types, 0, types->rows + 1);
    hp_table_put_text(types, 1, name, name_size);
    hp_table_put_text(types, 2, module, module_size);
    hp_table_put_address(types, 3, address);
    hp_table_end_row(types);
    return (uint32_t)types->rows;
}

uint32_t hp_synthetic_type(const char *name, const char *module)
{
    return hp_type_row(name, strlen(name), module, strlen(module), NULL);
}

static bool is_shared_constant(const PyObject *object)
{
    return object == Py_None || object == Py_True || object == Py_False || object == Py_Ellipsis ||
           object == Py_NotImplemented || hp_is_small_int(object);
}

/* The target waits for a strong reference to reach it, which tells whose it is. */
void hp_weak_edge(PyObject *target)
{
    if (!hp_is_address(target) || (hp_walk.options.simplify && is_shared_constant(target)))
        return;
    hp_edge_row(target, HP_EDGE_WEAK, 0);
    if (!hp_is_marked(&hp_walk.reached, target) && !PyObject_GC_IsTracked(target))
        hp_mark(&hp_walk.left_for_last, 3, target);
}

/* What the program holds is the program's, however many of hprof's own objects refer to it too. */
bool hp_filter_edge(PyObject *target)
{
    if (hp_walk.options.simplify && is_shared_constant(target))
        return false;
    if (!(hp_walk.phase_flags & HP_IS_OWN) || hp_is_marked(&hp_walk.own, target))
        return true;
    if (!hp_is_marked(&hp_walk.reached, target))
        return hp_mark(&hp_walk.own, HP_GRAIN, target);
    hp_edge_row(target, HP_EDGE_WEAK, 0);
    return false;
}
