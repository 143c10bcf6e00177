/* Chooses the describer of a type, and writes what it finds. */
#include "walk/details.h"

#define RECENT_TEXTS 1024
#define LONGEST_LABEL 60

static const hp_column columns[] = {
    {"object", HP_DELTA8}, {"dtype", HP_VARINT},      {"shape", HP_VARINT},
    {"base", HP_DELTA},    {"base_bytes", HP_VARINT}, {"column", HP_VARINT},
    {"bytes", HP_VARINT},  {"storage", HP_DELTA},
};

/* Most heaps have no such object, so all this is made for the first. */
static struct {
    hp_table table;
    char text[HP_MAX_TEXT / 2];
    size_t size;
    struct recent_text {
        uint64_t hash;
        hp_name name;
    } recent[RECENT_TEXTS];
} *state; /* in scratch memory */

static bool is_python_class(const PyTypeObject *type)
{
    return type->tp_traverse == hp_class_traverse();
}

void hp_find_details(hp_type *facts)
{
    static const struct {
        const char *name;
        void (*describe)(void *object);
        bool is_python_class;
    } describers[] = {
        {"numpy.ndarray", hp_detail_ndarray, false},
        {"torch._C.TensorBase", hp_detail_tensor, false},
        {"torch._C._TensorBase", hp_detail_tensor, false},
        {"pyarrow.lib.Table", hp_detail_arrow_table, false},
        {"pyarrow.lib.RecordBatch", hp_detail_arrow_table, false},
        {"pyarrow.lib.ChunkedArray", hp_detail_arrow_column, false},
        {"NDFrame", hp_detail_pandas, true},
    };
    if (facts->type == &PyMemoryView_Type)
        facts->describe_details = hp_detail_memoryview;
    PyTupleObject *classes = (PyTupleObject *)facts->type->tp_mro;
    for (Py_ssize_t c = 0; classes != NULL && PyTuple_Check(classes) && c < Py_SIZE(classes); c++) {
        PyTypeObject *type = (PyTypeObject *)classes->ob_item[c];
        for (size_t i = 0; i < Py_ARRAY_LENGTH(describers); i++)
            if (type->tp_name[0] == describers[i].name[0] && strcmp(type->tp_name, describers[i].name) == 0 &&
                is_python_class(type) == describers[i].is_python_class)
                facts->describe_details = describers[i].describe;
    }
}

void hp_describe_details(PyObject *object, const hp_type *type)
{
    if (state == NULL) {
        void *room = hp_scratch(sizeof *state);
        if (!hp_table_open(room, hp_walk.writer, "arrays", columns, Py_ARRAY_LENGTH(columns)))
            hp_walk_fail(ENOMEM);
        state = room;
    }
    hp_attempt(type->describe_details, object);
}

void hp_details_end(void)
{
    if (state != NULL)
        hp_table_close(&state->table);
    state = NULL;
}

void hp_write_detail(hp_detail detail)
{
    bool is_view = detail.base != NULL && detail.base_bytes >> 48 == 0;
    hp_table_put_address(&state->table, 0, hp_walk.row.address);
    hp_table_put(&state->table, 1, detail.dtype);
    hp_table_put(&state->table, 2, detail.shape);
    hp_table_put_delta(&state->table, 3, is_view ? (uintptr_t)detail.base : 0);
    hp_table_put(&state->table, 4, is_view ? detail.base_bytes : 0);
    hp_table_put(&state->table, 5, detail.column);
    hp_table_put(&state->table, 6, detail.bytes >> 48 == 0 ? detail.bytes : 0);
    hp_table_put_delta(&state->table, 7, (uintptr_t)detail.storage);
    hp_table_end_row(&state->table);
}

bool hp_derives_from(PyObject *object, const char *c_type)
{
    for (PyTypeObject *type = object ? Py_TYPE(object) : NULL; type != NULL; type = type->tp_base)
        if (!is_python_class(type) && strcmp(type->tp_name, c_type) == 0)
            return true;
    return false;
}

bool hp_has_class(PyObject *object, const char *name)
{
    PyTupleObject *classes = (PyTupleObject *)Py_TYPE(object)->tp_mro;
    for (Py_ssize_t i = 0; classes != NULL && i < Py_SIZE(classes); i++)
        if (strcmp(((PyTypeObject *)classes->ob_item[i])->tp_name, name) == 0)
            return true;
    return false;
}

void hp_text_add_bytes(const char *utf8, size_t size)
{
    if (size <= sizeof state->text - state->size) {
        memcpy(state->text + state->size, utf8, size);
        state->size += size;
    }
}

void hp_text_add(const char *text)
{
    hp_text_add_bytes(text, strlen(text));
}

void hp_text_begin(const char *text)
{
    state->size = 0;
    hp_text_add(text);
}

void hp_text_add_number(uint64_t number)
{
    char digits[20], *next = digits + sizeof digits;
    do
        *--next = (char)('0' + number % 10);
    while (number /= 10);
    hp_text_add_bytes(next, (size_t)(digits + sizeof digits - next));
}

void hp_text_add_shape(const int64_t *extents, size_t count)
{
    hp_text_add("[");
    for (size_t i = 0; i < count; i++) {
        hp_require(extents[i] >= 0);
        hp_text_add(i > 0 ? ", " : "");
        hp_text_add_number((uint64_t)extents[i]);
    }
    hp_text_add("]");
}

/* Only recent texts are shared, so that a million different shapes take no memory. */
hp_name hp_text_end(void)
{
    uint64_t hash = hp_hash_of_text(state->text, state->size);
    struct recent_text *recent = &state->recent[(hash ^ hash >> 32) % RECENT_TEXTS];
    if (recent->hash != hash)
        *recent = (struct recent_text){hash, hp_new_name(state->text, state->size)};
    return recent->name;
}

static void add_label(const char *utf8, size_t size)
{
    size_t shown = Py_MIN(size, LONGEST_LABEL);
    while (shown < size && shown > 0 && (utf8[shown] & 0xC0) == 0x80) /* within a character */
        shown--;
    hp_text_add("'");
    hp_text_add_bytes(utf8, shown);
    hp_text_add(shown < size ? "…'" : "'");
}

void hp_text_begin_columns(const uint64_t first[HP_NAMED_COLUMNS], uint64_t count, hp_label_finder *find,
                           const void *labels)
{
    hp_text_begin(count == 1 ? "column " : "columns ");
    for (uint64_t i = 0; i < Py_MIN(count, HP_NAMED_COLUMNS); i++) {
        const char *utf8;
        size_t size;
        hp_text_add(i == 0 ? "" : i + 1 == count ? " and " : ", ");
        if (!hp_walk.options.is_private && find(labels, first[i], &utf8, &size))
            add_label(utf8, size);
        else
            hp_text_add_number(first[i]);
    }
    if (count > HP_NAMED_COLUMNS) {
        hp_text_add(" and ");
        hp_text_add_number(count - HP_NAMED_COLUMNS);
        hp_text_add(" more");
    }
}
