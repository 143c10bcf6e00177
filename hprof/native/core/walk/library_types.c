/* Names and buffers of the standard library's C types, and greenlet's. The structs that no header declares are mirrored
 * here, as far as they are needed; tests/snapshot checks them on every interpreter. */
#include "walk/walk.h"

#define _PY_DATETIME_IMPL /* only the structs, without the capsule */
#include <datetime.h>
#include <internal/pycore_context.h>

#include "compat/library_structs.h"
#include "os/spans.h"
#include "sampler/reservations.h"

/* The offset of a word after the header, whose size depends on the build. */
#define WORD(number) (sizeof(PyObject) + (number) * sizeof(void *))

#define CERTAIN HP_EDGE_SLOT
#define HIDDEN (HP_EDGE_SLOT | HP_EDGE_HIDDEN)
#define GUESSED (HP_EDGE_SLOT | HP_EDGE_GUESSED)

static void describe_deque(PyObject *object)
{
    struct block {
        struct block *left;
        PyObject *items[64];
        struct block *right;
    };
    struct {
        PyObject_VAR_HEAD
        struct block *left, *right;
        Py_ssize_t left_index, right_index, state, max_length, free_count;
        struct block *free[16];
    } *deque = (void *)object;
    hp_walk.row.length = (uint64_t)Py_SIZE(object);
    hp_bound(deque->max_length, hp_walk.row.length);
    struct block *block = deque->left;
    const void *growth = NULL;
    for (Py_ssize_t most = Py_SIZE(object) / 64 + 2; block != NULL && most > 0; most--, hp_heartbeat++) {
        hp_owns((hp_buffer){block, sizeof *block});
        growth = hp_describe_deque_growth(block, block == deque->left ? NULL : block->items[0], growth);
        block = block == deque->right ? NULL : block->right;
    }
    for (Py_ssize_t i = 0; i < Py_MIN(deque->free_count, 16); i++)
        hp_owns((hp_buffer){deque->free[i], sizeof *block});
}

/* From 3.13 on it has a table of its own in place of a list, in one field or another. */
static void describe_simple_queue(PyObject *object)
{
    for (size_t offset = sizeof(PyObject); offset < Py_MIN((size_t)Py_TYPE(object)->tp_basicsize, WORD(6)); offset += 8) {
        const void *word = *(void **)((char *)object + offset);
        hp_charge_block(word);
        hp_describe_growths((hp_buffer){word, 0}, (hp_entries){0});
    }
}

static void describe_lru_cache(PyObject *object)
{
    struct {
        PyObject_HEAD
        void *previous, *next;
        Py_hash_t hash;
        PyObject *key, *result;
        void *wrapper;
        int is_typed;
        PyDictObject *cache;
        Py_ssize_t hits;
        PyObject *function;
        Py_ssize_t max_size;
    } *lru = (void *)object;
    if (lru->cache != NULL && PyDict_CheckExact(lru->cache))
        hp_bound(lru->max_size, (uint64_t)lru->cache->ma_used);
}

static void describe_ordered_dict(PyObject *object)
{
    struct node {
        PyObject *key;
        Py_hash_t hash;
        struct node *next, *previous;
    };
    struct {
        PyDictObject dict;
        struct node *first, *last, **table;
        Py_ssize_t table_size;
    } *ordered = (void *)object;
    hp_owns((hp_buffer){ordered->table, (size_t)ordered->table_size * sizeof *ordered->table});
    Py_ssize_t most = ordered->dict.ma_used + 1;
    for (struct node *node = ordered->first; node != NULL && most-- > 0; node = node->next, hp_heartbeat++)
        hp_owns((hp_buffer){node, sizeof *node});
}

static void describe_array(PyObject *object)
{
    const hp_array_object *array = (void *)object;
    hp_owns((hp_buffer){array->items, (size_t)array->allocated * (size_t)array->kind->item_size});
}

static hp_spans mapped_files;
static bool are_files_listed;

void hp_library_types_reset(void)
{
    hp_spans_free(&mapped_files);
    are_files_listed = false;
}

static bool is_file(const hp_mapping *mapping)
{
    return !hp_mapping_is_anonymous(mapping) && !hp_mapping_is_shared_anonymous(mapping);
}

static bool is_in_file(const void *address)
{
    if (!are_files_listed)
        hp_list_spans(&mapped_files, false, is_file);
    are_files_listed = true;
    return hp_span_at(&mapped_files, (uintptr_t)address) != NULL;
}

/* The pages of a file are the page cache's, not the object's. With trackfd=False, it has no descriptor. */
static void describe_mmap(PyObject *object)
{
    struct {
        PyObject_HEAD
        char *data;
        Py_ssize_t size, position;
        off_t offset;
        Py_ssize_t exports;
        int fd;
    } *map = (void *)object;
    if (hp_reservation_starts_at(map->data)) /* only its resident pieces count */
        hp_charge_block(map->data);
    else if (map->fd == -1 && !is_in_file(map->data))
        hp_owns((hp_buffer){map->data, (size_t)map->size});
}

static void describe_string_io(PyObject *object)
{
    const hp_string_io *stream = (void *)object;
    hp_owns((hp_buffer){stream->characters, stream->capacity * sizeof(Py_UCS4)});
    PyObject *buffers[2];
    for (int i = 0, count = hp_string_io_buffers(stream, buffers); i < count; i++)
        hp_reference(buffers[i], HP_EDGE_INTERNAL, hp_name_of("buffer"));
}

static void describe_ctypes_value(PyObject *object)
{
    struct {
        PyObject_HEAD
        char *data;
        int owns_data;
        PyObject *base;
        Py_ssize_t size;
    } *value = (void *)object;
    bool is_inline = (size_t)(value->data - (char *)object) < (size_t)Py_TYPE(object)->tp_basicsize;
    if (value->owns_data && !is_inline)
        hp_owns((hp_buffer){value->data, (size_t)value->size});
    if (hp_walk.has_blocks && is_inline)
        hp_suspect_number(*(uint64_t *)value->data);
}

/* Without a time zone, these are made too short to have the field. */
static void describe_zoned(PyObject *object, size_t offset)
{
    if (((_PyDateTime_BaseTZInfo *)object)->hastzinfo)
        hp_reference(*(PyObject **)((char *)object + offset), HIDDEN, hp_name_of("tzinfo"));
    else if (!PyType_IS_GC(Py_TYPE(object)))
        hp_walk.row.size -= sizeof(PyObject *);
}

static void describe_datetime(PyObject *object)
{
    describe_zoned(object, offsetof(PyDateTime_DateTime, tzinfo));
}

static void describe_time(PyObject *object)
{
    describe_zoned(object, offsetof(PyDateTime_Time, tzinfo));
}

static void describe_context_variable(PyObject *object)
{
    hp_walk.row.name = hp_code_name(((PyContextVar *)object)->var_name);
}

/* A context's variables and values alternate in the nodes of a tree. */
static void describe_context_node(PyObject *object)
{
    PyObject **items = (PyObject **)((char *)object + sizeof(PyVarObject) + sizeof(void *));
    for (Py_ssize_t i = 0; i + 1 < Py_SIZE(object); i += 2)
        if (items[i] != NULL && PyContextVar_CheckExact(items[i]))
            hp_reference(items[i + 1], GUESSED, hp_code_name(((PyContextVar *)items[i])->var_name));
}

/* Each thread has a dict of attributes. */
static void describe_thread_local(PyObject *object)
{
    for (Py_ssize_t offset = sizeof(PyObject); offset < (Py_ssize_t)WORD(7) && offset < Py_TYPE(object)->tp_basicsize; offset += 8) {
        PyObject *table = *(PyObject **)((char *)object + offset);
        if (offset == Py_TYPE(object)->tp_weaklistoffset || !hp_is_live_object(table) || !PyDict_CheckExact(table))
            continue;
        hp_entries entries = hp_dict_entries(table);
        for (size_t i = 0; i < entries.count && entries.key_stride == 3; i++) {
            PyObject *attributes = entries.values[i * entries.value_stride];
            hp_namespace(attributes, true, false);
        }
    }
}

/* In older releases, this leads from a thread to its dict. */
static void describe_thread_local_holder(PyObject *object)
{
    PyObject *attributes = *(PyObject **)(object + 1);
    if (attributes == NULL || !PyDict_CheckExact(attributes))
        return;
    hp_namespace(attributes, true, false);
    hp_reference(attributes, HP_EDGE_INTERNAL | HP_EDGE_UNCOUNTED, hp_name_of("__dict__"));
}

#define FIELD(name, type, member) {name, offsetof(type, member), GUESSED}

static const hp_library_type types[] = {
    {"function", .fields = {FIELD("__code__", PyFunctionObject, func_code),
                            FIELD("__name__", PyFunctionObject, func_name),
                            FIELD("__qualname__", PyFunctionObject, func_qualname),
                            FIELD("__defaults__", PyFunctionObject, func_defaults),
                            FIELD("__kwdefaults__", PyFunctionObject, func_kwdefaults),
                            FIELD("__annotations__", PyFunctionObject, func_annotations)}},
    {"cell", .fields = {FIELD("cell_contents", PyCellObject, ob_ref)}},
    {"BaseException", .fields = {FIELD("args", PyBaseExceptionObject, args),
                                 FIELD("__notes__", PyBaseExceptionObject, notes),
                                 FIELD("__traceback__", PyBaseExceptionObject, traceback),
                                 FIELD("__context__", PyBaseExceptionObject, context),
                                 FIELD("__cause__", PyBaseExceptionObject, cause)}},
    {"traceback", .fields = {FIELD("tb_next", PyTracebackObject, tb_next),
                             FIELD("tb_frame", PyTracebackObject, tb_frame)}},
    {"builtin_function_or_method", .fields = {FIELD("__self__", PyCFunctionObject, m_self)}},
    {"memoryview", .fields = {FIELD("buffer", PyMemoryViewObject, mbuf)}},
    {"managedbuffer", .fields = {FIELD("obj", _PyManagedBufferObject, master.obj)}},
    {"range", .fields = {{"length", WORD(3), HIDDEN}}, .type = &PyRange_Type},
    {"functools._lru_cache_wrapper", HP_EDGE_MEMBER, .describe_more = describe_lru_cache,
     .fields = {{"cache", WORD(7), GUESSED}, {"__wrapped__", WORD(9), GUESSED}, {"kwd_mark", WORD(12), GUESSED},
                {"element type", WORD(13), GUESSED}, {"cache_info type", WORD(14), GUESSED}}},
    {"_abc._abc_data", .fields =
     {{"_abc_registry", WORD(0), GUESSED}, {"_abc_cache", WORD(1), GUESSED}, {"_abc_negative_cache", WORD(2), GUESSED}}},
    {"_asyncio.Future", .fields =
     {{"_loop", WORD(0), GUESSED}, {"_callbacks", WORD(1), GUESSED}, {"callback context", WORD(2), GUESSED},
                                   {"_callbacks", WORD(3), GUESSED}, {"_exception", WORD(4), GUESSED},
                                   {"_exception_tb", WORD(5), GUESSED}, {"_result", WORD(6), GUESSED}}},
    /* Elsewhere its getter shows where the field is. Without a GIL, that takes a lock first. */
    {"_asyncio.Task", .fields = {{HP_IS_FREE_THREADED ? "_coro" : NULL, WORD(14), GUESSED}}},
    {"_queue.SimpleQueue", HP_EDGE_MEMBER, .describe_more = describe_simple_queue},
    {"_contextvars.Context", .fields =
     {FIELD("variables", PyContext, ctx_vars), FIELD("previous", PyContext, ctx_prev)}},
    {"_contextvars.ContextVar", .describe_more = describe_context_variable,
     .fields = {FIELD("default", PyContextVar, var_default)}},
    {"hamt_bitmap_node", .describe_more = describe_context_node},
    {"hamt_collision_node", .describe_more = describe_context_node},
    {"_thread._local", .describe_more = describe_thread_local},
    {"_thread._localdummy", .describe_more = describe_thread_local_holder},
    {"greenlet.greenlet", .describe_more = hp_describe_greenlet},
    {"collections.deque", HP_EDGE_ITEM, .describe_more = describe_deque},
    {"collections.OrderedDict", HP_EDGE_KEY, .describe_more = describe_ordered_dict},
    {"array.array", .describe_more = describe_array},
    {"mmap.mmap", .describe_more = describe_mmap},
    {"_io.BytesIO", .fields = {{"buffer", WORD(0), CERTAIN}}},
    {"_io.StringIO", .describe_more = describe_string_io},
    {"_ctypes._CData", .describe_more = describe_ctypes_value},
    {"datetime.datetime", .describe_more = describe_datetime},
    {"datetime.time", .describe_more = describe_time},
    {"datetime.timezone", .fields = {{"offset", WORD(0), HIDDEN}, {"name", WORD(1), HIDDEN}}},
};

const hp_library_type *hp_library_type_of(const PyTypeObject *type)
{
    for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++)
        if (types[i].type ? types[i].type == type : strcmp(types[i].name, type->tp_name) == 0)
            return &types[i];
    return NULL;
}
