/* What makes the arrays, tensors and tables of libraries readable: shapes, dtypes, views and columns.
 * Nothing here changes a size, or what keeps what alive. A describer checks each struct against a second fact
 * before it believes it. It may fault or give up at any point, which costs only the detail. */
#pragma once

#include "walk/walk.h"

#define HP_MAX_DIMENSIONS 64
#define HP_NAMED_COLUMNS 3 /* of a group of columns; the rest are counted */

/* A row of the table `arrays`, as in docs/internals/dump-format.md. */
typedef struct {
    hp_name dtype, shape, column;
    const void *base;
    uint64_t base_bytes;
    uint64_t bytes;      /* of its own items */
    const void *storage; /* of a tensor, even of one that is no view */
} hp_detail;

static inline void hp_require(bool holds)
{
    if (!holds)
        hp_give_up();
}

/* details.c */
void hp_write_detail(hp_detail detail); /* of the object being described */
bool hp_derives_from(PyObject *object, const char *c_type); /* `object` may be NULL */
bool hp_has_class(PyObject *object, const char *name);      /* a Python class, without its module */

/* One name is built at a time. What does not fit is dropped. */
void hp_text_begin(const char *text);
void hp_text_add(const char *text);
void hp_text_add_bytes(const char *utf8, size_t size);
void hp_text_add_number(uint64_t number);
void hp_text_add_shape(const int64_t *extents, size_t count);
hp_name hp_text_end(void);

/* Finds the name of a column, which is not ended by a zero. False if it has none that is text. */
typedef bool hp_label_finder(const void *labels, uint64_t position, const char **utf8, size_t *size);

/* Begins a text such as "column 'price'" or "columns 0, 1, 2 and 5 more". A private dump gets only positions. */
void hp_text_begin_columns(const uint64_t first[HP_NAMED_COLUMNS], uint64_t count, hp_label_finder *find,
                           const void *labels);

/* arrays.c. The struct is NumPy's ABI, which is the same in NumPy 1 and 2. */
typedef struct {
    PyObject_HEAD
    char *data;
    int dimensions;
    int64_t *shape, *strides;
    PyObject *base;
    struct hp_dtype *dtype;
    int flags;
} hp_ndarray;

const hp_ndarray *hp_as_ndarray(PyObject *object); /* NULL if it is none */
const hp_ndarray *hp_as_vector(PyObject *object, char kind); /* of one dimension, and items of 8 bytes */
bool hp_holds_objects(const hp_ndarray *array);
void hp_detail_ndarray(void *object);
void hp_detail_memoryview(void *object);

/* tensors.c */
void hp_detail_tensor(void *object);
const void *hp_tensor_storage(PyObject *tensor, uint64_t *bytes); /* NULL unless it is in this process's memory */

/* column_values.c */
enum { HP_COLUMN_IN_ARROW = 1, HP_COLUMN_SHARES_ARRAY = 2 };

/* Each row has a pointer or an offset, `step` bytes after the last. `bytes` leaves out any Python objects. */
typedef struct {
    const void *start;
    uint64_t count, step, bytes, flags;
} hp_column_rows;

/* `text` is NULL for a missing value. `own_bytes` are those of an object that only this row refers to. */
typedef struct {
    const char *text;
    size_t size, own_bytes;
} hp_cell;

typedef hp_cell hp_cell_reader(void *column, uint64_t row); /* is asked for rows in rising order */

bool hp_is_worth_counting(uint64_t rows); /* must be true for the next call */
void hp_count_column(hp_column_rows rows, hp_name name, hp_cell_reader *read, void *column);
void hp_columns_begin(void);
void hp_write_columns(void);
uint64_t hp_most_bytes_of_columns(void);

/* pandas.c */
void hp_detail_pandas(void *object);

/* arrow.c */
void hp_detail_arrow_table(void *object);
void hp_detail_arrow_column(void *object);
hp_label_finder hp_find_arrow_string; /* in a pyarrow.ChunkedArray */
void hp_count_arrow_strings(PyObject *strings, hp_name name); /* likewise; it may be NULL */
