/* Arrow's tables, whose columns are C++ objects. These structs are no ABI, so each object that is reached must
 * name its class in its run-time type information, and the counts of rows and columns must agree. */
#include "walk/details.h"

#define MOST_COLUMNS 4096
#define MOST_ARRAYS 100000 /* that are weighed for one table */
#define DEEPEST 16

typedef struct {
    const void *object, *counts;
} shared_ptr;

typedef struct {
    const shared_ptr *begin, *end, *limit;
} vector;

/* arrow::SimpleTable, whose columns are chunked, and arrow::SimpleRecordBatch, which has their data. */
typedef struct {
    const void *methods;
    shared_ptr schema;
    int64_t rows;
    vector columns;
} table;

typedef struct {
    const void *methods, *fingerprints[2];
    const vector *fields;
} schema;

typedef struct {
    const void *methods, *fingerprints[2];
    const char *name;
    size_t name_size, name_room[2];
    shared_ptr type;
} field;

typedef struct {
    vector chunks;
    shared_ptr type;
    int64_t length;
} chunked_array;

typedef struct {
    shared_ptr type;
    int64_t length, null_count, offset;
    vector buffers, children;
    shared_ptr dictionary;
} array_data;

typedef struct {
    const void *methods;
    bool is_mutable, is_cpu;
    const char *data;
    int64_t size;
} buffer;

static const void *word_at(const void *address, int index)
{
    hp_require(hp_is_address(address));
    return ((const void *const *)address)[index];
}

/* The mangled name, as the Itanium C++ ABI keeps it. GCC marks that of a file's own class with a star. */
static const char *class_of(const void *object)
{
    const char *name = word_at(word_at(word_at(object, 0), -1), 1);
    return name + (name[0] == '*');
}

static bool is_a(const void *object, const char *mangled)
{
    return strcmp(class_of(object), mangled) == 0;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static size_t count_of(const vector *items)
{
    hp_require(items->begin <= items->end && items->end <= items->limit);
    return (size_t)(items->end - items->begin);
}

/* pyarrow's objects keep a shared pointer, and the plain one after it. */
static const void *unwrapped(PyObject *object)
{
    const void *const *words = (const void *const *)object;
    for (size_t i = 2; i + 2 < (size_t)Py_TYPE(object)->tp_basicsize / sizeof *words; i++)
        if (hp_is_address(words[i]) && words[i] == words[i + 2])
            return words[i];
    hp_give_up();
}

static const chunked_array *checked_column(const chunked_array *column)
{
    hp_require(ends_with(class_of(column->type.object), "TypeE"));
    return column;
}

static const array_data *chunk_of(const chunked_array *column, size_t i)
{
    const struct {
        const void *methods;
        const array_data *data;
    } *array = column->chunks.begin[i].object;
    hp_require(is_a(array->data->type.object, class_of(column->type.object)));
    return array->data;
}

static const buffer *buffer_of(const array_data *data, size_t i)
{
    const buffer *found = i < count_of(&data->buffers) ? data->buffers.begin[i].object : NULL;
    hp_require(found == NULL || (strstr(class_of(found), "Buffer") || strstr(class_of(found), "Region")));
    hp_require(found == NULL || found->size >= 0);
    return found;
}

/* "N5arrow15LargeStringTypeE" is large_string. An extension's type is left without a name. */
static void add_type(const void *type)
{
    const char *name = class_of(type), *end = name + strlen(name) - strlen("TypeE");
    if (strncmp(name, "N5arrow", strlen("N5arrow")) != 0)
        return;
    for (name += strlen("N5arrow"); Py_ISDIGIT(*name);)
        name++;
    for (const char *next = name; next < end && Py_ISUPPER(*name); next++) {
        hp_text_add(Py_ISUPPER(*next) && Py_ISLOWER(next[-1]) ? "_" : "");
        hp_text_add_bytes(&(char){(char)Py_TOLOWER(*next)}, 1);
    }
}

static uint64_t weigh(const array_data *data, int depth, uint64_t *arrays)
{
    hp_require(depth < DEEPEST && ++*arrays <= MOST_ARRAYS && ends_with(class_of(data->type.object), "TypeE"));
    uint64_t bytes = data->dictionary.object ? weigh(data->dictionary.object, depth + 1, arrays) : 0;
    for (size_t i = 0; i < count_of(&data->buffers); i++) {
        const buffer *each = buffer_of(data, i);
        bytes += each ? (uint64_t)each->size : 0;
    }
    for (size_t i = 0; i < count_of(&data->children); i++)
        bytes += weigh(data->children.begin[i].object, depth + 1, arrays);
    return bytes;
}

static uint64_t weigh_column(const table *found, size_t position, uint64_t *arrays)
{
    const void *column = found->columns.begin[position].object;
    if (ends_with(class_of(found), "SimpleRecordBatchE"))
        return weigh(column, 0, arrays);
    const chunked_array *chunked = checked_column(column);
    uint64_t bytes = 0;
    hp_require(chunked->length == found->rows);
    for (size_t i = 0; i < count_of(&chunked->chunks); i++)
        bytes += weigh(chunk_of(chunked, i), 0, arrays);
    return bytes;
}

static const field *field_at(const vector *fields, uint64_t position)
{
    const field *found = fields->begin[position].object;
    hp_require(is_a(found, "N5arrow5FieldE") && ends_with(class_of(found->type.object), "TypeE"));
    return found;
}

static bool find_field_name(const void *fields, uint64_t position, const char **utf8, size_t *size)
{
    const field *found = field_at(fields, position);
    *utf8 = found->name;
    *size = found->name_size;
    return *size > 0 && *size < HP_MAX_TEXT && strnlen(*utf8, *size + 1) == *size;
}

/* The largest column, with the others of its type that are at least half as large, if they are most of the table. */
static hp_name largest_columns(const table *found, const vector *fields)
{
    static uint64_t bytes[MOST_COLUMNS];
    uint64_t arrays = 0, total = 0, largest = 0, count = 0, theirs = 0, first[HP_NAMED_COLUMNS];
    if (count_of(fields) == 0 || count_of(fields) > MOST_COLUMNS)
        return 0;
    for (size_t i = 0; i < count_of(fields); i++) {
        total += bytes[i] = weigh_column(found, i, &arrays);
        largest = bytes[i] > bytes[largest] ? i : largest;
    }
    const void *type = field_at(fields, largest)->type.object;
    for (size_t i = 0; i < count_of(fields); i++)
        if (2 * bytes[i] >= bytes[largest] && is_a(field_at(fields, i)->type.object, class_of(type))) {
            if (count < HP_NAMED_COLUMNS)
                first[count] = i;
            count++;
            theirs += bytes[i];
        }
    if (2 * theirs <= total)
        return 0;
    hp_text_begin_columns(first, count, find_field_name, fields);
    hp_text_add(" (");
    add_type(type);
    hp_text_add(")");
    return hp_text_end();
}

typedef struct {
    const table *table;
    const vector *fields;
    hp_name name;
} column_search;

static void find_columns(void *context)
{
    column_search *search = context;
    search->name = largest_columns(search->table, search->fields);
}

void hp_detail_arrow_table(void *object)
{
    const table *found = unwrapped(object);
    hp_require(ends_with(class_of(found), "SimpleTableE") || ends_with(class_of(found), "SimpleRecordBatchE"));
    hp_require(is_a(found->schema.object, "N5arrow6SchemaE"));
    column_search search = {found, ((const schema *)found->schema.object)->fields, 0};
    hp_require(count_of(search.fields) == count_of(&found->columns));
    hp_attempt(find_columns, &search);
    hp_text_begin("");
    hp_text_add_shape((int64_t[]){found->rows, (int64_t)count_of(search.fields)}, 2);
    hp_write_detail((hp_detail){.shape = hp_text_end(), .column = search.name});
}

void hp_detail_arrow_column(void *object)
{
    const chunked_array *column = checked_column(unwrapped(object));
    int64_t length = 0;
    for (size_t i = 0; i < count_of(&column->chunks); i++)
        length += chunk_of(column, i)->length;
    hp_require(length == column->length);
    hp_text_begin("");
    add_type(column->type.object);
    hp_name dtype = hp_text_end();
    hp_text_begin("");
    hp_text_add_shape(&length, 1);
    hp_write_detail((hp_detail){.dtype = dtype, .shape = hp_text_end()});
}

static uint64_t offset_at(const buffer *offsets, uint64_t index, size_t width)
{
    uint64_t offset = 0;
    hp_require(offsets != NULL && (index + 1) * width <= (uint64_t)offsets->size);
    memcpy(&offset, offsets->data + index * width, width);
    return offset;
}

/* A place in a column of strings, which only moves forwards. */
typedef struct {
    const chunked_array *column;
    size_t width, next_chunk;
    uint64_t first_row; /* of the present chunk */
    const array_data *data;
    const buffer *is_valid, *offsets, *letters;
} strings;

/* False if it is no ChunkedArray of strings. */
static bool open_strings(PyObject *object, strings *found)
{
    if (!hp_derives_from(object, "pyarrow.lib.ChunkedArray"))
        return false;
    const chunked_array *column = checked_column(unwrapped(object));
    bool is_large = is_a(column->type.object, "N5arrow15LargeStringTypeE");
    *found = (strings){column, .width = is_large ? 8 : 4};
    return is_large || is_a(column->type.object, "N5arrow10StringTypeE");
}

static void next_chunk(strings *at)
{
    hp_require(at->next_chunk < count_of(&at->column->chunks));
    at->first_row += at->data ? (uint64_t)at->data->length : 0;
    at->data = chunk_of(at->column, at->next_chunk++);
    at->is_valid = buffer_of(at->data, 0);
    at->offsets = buffer_of(at->data, 1);
    at->letters = buffer_of(at->data, 2);
    hp_heartbeat++;
}

static hp_cell string_at(void *context, uint64_t row)
{
    strings *at = context;
    while (at->data == NULL || row - at->first_row >= (uint64_t)at->data->length)
        next_chunk(at);
    uint64_t index = row - at->first_row + (uint64_t)at->data->offset;
    uint64_t start = offset_at(at->offsets, index, at->width), end = offset_at(at->offsets, index + 1, at->width);
    if (at->letters == NULL || start > end || end > (uint64_t)at->letters->size ||
        (at->is_valid != NULL && !(offset_at(at->is_valid, index / 8, 1) >> index % 8 & 1)))
        return (hp_cell){0};
    return (hp_cell){at->letters->data + start, end - start, 0};
}

bool hp_find_arrow_string(const void *object, uint64_t position, const char **utf8, size_t *size)
{
    strings found;
    if (!open_strings((PyObject *)object, &found) || position >= (uint64_t)found.column->length)
        return false;
    hp_cell cell = string_at(&found, position);
    *utf8 = cell.text;
    return (*size = cell.size) > 0;
}

void hp_count_arrow_strings(PyObject *object, hp_name name)
{
    strings found;
    if (!open_strings(object, &found) || !hp_is_worth_counting((uint64_t)found.column->length))
        return;
    hp_column_rows rows = {.count = (uint64_t)found.column->length, .step = found.width, .flags = HP_COLUMN_IN_ARROW};
    for (strings at = found; at.next_chunk < count_of(&at.column->chunks);) {
        next_chunk(&at);
        uint64_t first = (uint64_t)at.data->offset, count = (uint64_t)at.data->length;
        if (count == 0)
            continue;
        rows.bytes += count * at.width + offset_at(at.offsets, first + count, at.width) -
                      offset_at(at.offsets, first, at.width);
        rows.start = rows.start ? rows.start : at.offsets->data + first * at.width;
        if (count < rows.count)
            rows.step = 0;
    }
    hp_require(rows.bytes >> 48 == 0);
    hp_count_column(rows, name, string_at, &found);
}
