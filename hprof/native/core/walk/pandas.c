/* Gives a DataFrame a reference of its own to the values of each of its columns, and a Series to its values, so
 * that a path need not lead through pandas' blocks. No offset is assumed: the parts of pandas' C types are
 * those that tp_traverse reports, told apart by their types. */
#include "walk/details.h"

#define SHORTCUT (HP_EDGE_SLOT | HP_EDGE_UNCOUNTED)
#define INTERNALS "pandas._libs.internals."

typedef bool test(PyObject *object);

typedef struct {
    test *is_wanted;
    PyObject *found;
    int count;
} search;

static int visit(PyObject *part, void *context)
{
    search *wanted = context;
    if (part != NULL && wanted->is_wanted(part)) {
        wanted->found = part;
        wanted->count++;
    }
    return 0;
}

/* The one such part among the fields of the object's C type; NULL if there are more, or none. */
static PyObject *part_of(PyObject *object, test *is_wanted)
{
    PyTypeObject *type = Py_TYPE(object);
    while (type->tp_traverse == hp_class_traverse() && type->tp_base != NULL)
        type = type->tp_base;
    search wanted = {is_wanted, NULL, 0};
    if (type->tp_traverse != NULL)
        type->tp_traverse(object, visit, &wanted);
    return wanted.count == 1 ? wanted.found : NULL;
}

static bool is_tuple(PyObject *object)
{
    return PyTuple_CheckExact(object);
}

static bool is_list(PyObject *object)
{
    return PyList_CheckExact(object);
}

static bool is_slice(PyObject *object)
{
    return PySlice_Check(object);
}

static bool is_ndarray(PyObject *object)
{
    return hp_as_ndarray(object) != NULL;
}

static bool is_values(PyObject *object)
{
    return is_ndarray(object) || hp_has_class(object, "ExtensionArray");
}

static bool is_placement(PyObject *object)
{
    return hp_derives_from(object, INTERNALS "BlockPlacement");
}

static int64_t number_in(PyObject *number)
{
    uint64_t magnitude;
    bool is_negative;
    hp_require(PyLong_Check(number) && hp_int_value(number, &magnitude, &is_negative) && magnitude >> 48 == 0);
    return is_negative ? -(int64_t)magnitude : (int64_t)magnitude;
}

/* Returns how many columns a block has, and gives the positions of the first few after those that are `skipped`.
 * Its placement has a slice of their positions, an array, or both. */
static uint64_t find_positions(PyObject *placement, int64_t skipped, uint64_t first[HP_NAMED_COLUMNS])
{
    const hp_ndarray *array = hp_as_vector(part_of(placement, is_ndarray), 'i');
    if (array != NULL) {
        for (int64_t i = 0; i < Py_MIN(array->shape[0] - skipped, HP_NAMED_COLUMNS); i++)
            memcpy(&first[i], array->data + (skipped + i) * array->strides[0], sizeof *first);
        return (uint64_t)array->shape[0];
    }
    const PySliceObject *slice = (void *)part_of(placement, is_slice);
    hp_require(slice != NULL);
    int64_t start = number_in(slice->start), step = number_in(slice->step);
    int64_t stop = slice->stop == Py_None && step < 0 ? -1 : number_in(slice->stop);
    hp_require(step != 0);
    for (int64_t i = 0; i < HP_NAMED_COLUMNS; i++)
        first[i] = (uint64_t)(start + (skipped + i) * step);
    int64_t count = (stop - start + step - (step > 0 ? 1 : -1)) / step;
    return (uint64_t)Py_MAX(count, 0);
}

/* The array of NumPy's or of Arrow's that one of pandas' keeps its text in; else `values` itself. May be NULL. */
static PyObject *unwrapped(PyObject *values)
{
    if (hp_has_class(values, "ArrowExtensionArray")) {
        PyObject *strings = hp_find_attribute(values, "_pa_array");
        return strings ? strings : hp_find_attribute(values, "_data");
    }
    return hp_has_class(values, "StringArray") ? part_of(values, is_ndarray) : values;
}

/* `labels` is the array of an Index: NumPy's, or one of pandas' that wraps NumPy's or Arrow's. */
static bool find_label(const void *labels, uint64_t position, const char **utf8, size_t *size)
{
    static char text[128];
    PyObject *data = (PyObject *)labels;
    if (data == NULL)
        return false;
    if (!is_ndarray(data = unwrapped(data)))
        return hp_find_arrow_string(data, position, utf8, size);
    const hp_ndarray *array = hp_as_vector(data, 'O');
    if (array == NULL || position >= (uint64_t)array->shape[0])
        return false;
    PyObject *label;
    memcpy(&label, array->data + (int64_t)position * array->strides[0], sizeof label);
    *utf8 = text;
    return (*size = hp_encode_text(label, text, sizeof text)) > 0;
}

/* Gives up on a column that has anything but strings and missing values. */
static hp_cell object_at(void *context, uint64_t row)
{
    const hp_column_rows *rows = context;
    PyObject *item;
    memcpy(&item, (const char *)rows->start + row * rows->step, sizeof item);
    if (!PyUnicode_CheckExact(item)) {
        hp_require(item == Py_None || (PyFloat_CheckExact(item) && isnan(PyFloat_AS_DOUBLE(item))) ||
                   hp_derives_from(item, "pandas._libs.missing.C_NAType"));
        return (hp_cell){0};
    }
    uint64_t block = _Py_SIZE_ROUND_UP(hp_inline_size(item, hp_type_of(item)), 16);
    return (hp_cell){PyUnicode_DATA(item), (size_t)PyUnicode_GET_LENGTH(item) * PyUnicode_KIND(item),
                     Py_REFCNT(item) == 1 ? block : 0};
}

/* A Series has neither a placement nor labels. */
typedef struct {
    PyObject *values, *placement, *labels;
    int64_t index; /* in its block */
} column;

static hp_name name_of(const column *wanted)
{
    uint64_t first[HP_NAMED_COLUMNS] = {0};
    if (wanted->placement == NULL)
        return 0;
    find_positions(wanted->placement, wanted->index, first);
    hp_text_begin_columns(first, 1, find_label, wanted->labels);
    return hp_text_end();
}

static void count_column(void *context)
{
    const column *wanted = context;
    const hp_ndarray *array = hp_as_ndarray(wanted->values);
    if (array == NULL) {
        hp_count_arrow_strings(wanted->values, name_of(wanted));
        return;
    }
    int last = array->dimensions - 1;
    hp_require(array->strides[last] > 0);
    hp_column_rows rows = {array->data + wanted->index * array->strides[0], (uint64_t)array->shape[last],
                           (uint64_t)array->strides[last], (uint64_t)array->shape[last] * sizeof(PyObject *),
                           last > 0 && array->shape[0] > 1 ? HP_COLUMN_SHARES_ARRAY : 0};
    hp_count_column(rows, name_of(wanted), object_at, &rows);
}

/* Counts the values in each of a block's columns of text. */
static void count_columns(PyObject *values, PyObject *placement, PyObject *labels)
{
    column each = {unwrapped(values), placement, labels, 0};
    const hp_ndarray *array = hp_as_ndarray(each.values);
    if (array == NULL) {
        if (each.values != values)
            hp_attempt(count_column, &each);
    } else if (hp_holds_objects(array) && (array->dimensions == 1 || array->dimensions == 2)) {
        int64_t count = array->dimensions == 2 ? array->shape[0] : 1;
        for (; each.index < count && hp_is_worth_counting((uint64_t)array->shape[array->dimensions - 1]); each.index++)
            hp_attempt(count_column, &each);
    }
}

static void add_columns(PyObject *block, PyObject *values, PyObject *labels)
{
    uint64_t first[HP_NAMED_COLUMNS] = {0};
    PyObject *placement = part_of(block, is_placement);
    hp_require(placement != NULL);
    uint64_t count = find_positions(placement, 0, first);
    const hp_ndarray *array = hp_as_ndarray(values);
    hp_require(array == NULL || (array->dimensions == 2 && (uint64_t)array->shape[0] == count));
    if (count == 0)
        return;
    hp_text_begin_columns(first, count, find_label, labels);
    hp_edge(values, SHORTCUT, hp_text_end());
    count_columns(values, placement, labels);
}

void hp_detail_pandas(void *object)
{
    PyObject *manager = hp_find_attribute(object, "_mgr");
    bool is_series = manager != NULL && hp_has_class(manager, "SingleBlockManager");
    hp_require(is_series || hp_derives_from(manager, INTERNALS "BlockManager"));
    PyObject *blocks = is_series ? hp_find_attribute(manager, "blocks") : part_of(manager, is_tuple);
    PyObject *axes = is_series ? hp_find_attribute(manager, "axes") : part_of(manager, is_list);
    hp_require(blocks != NULL && is_tuple(blocks) && axes != NULL && is_list(axes));
    hp_require(is_series ? Py_SIZE(axes) == 1 && Py_SIZE(blocks) == 1 : Py_SIZE(axes) == 2);
    for (Py_ssize_t i = 0; i < Py_SIZE(axes); i++) {
        PyObject *axis = PyList_GET_ITEM(axes, i);
        hp_require(hp_has_class(axis, "Index"));
        hp_edge(axis, SHORTCUT, hp_name_of(i + 1 == Py_SIZE(axes) ? "index" : "columns"));
    }
    PyObject *labels = is_series ? NULL : hp_find_attribute(PyList_GET_ITEM(axes, 0), "_data");
    for (Py_ssize_t i = 0; i < Py_SIZE(blocks); i++, hp_heartbeat++) {
        PyObject *block = PyTuple_GET_ITEM(blocks, i), *values = part_of(block, is_values);
        hp_require(values != NULL);
        if (is_series) {
            hp_edge(values, SHORTCUT, hp_name_of("values"));
            count_columns(values, NULL, NULL);
        } else
            add_columns(block, values, labels);
    }
}
