/* Decodes some rows of a column of numbers, whose chunks are in a buffer or still in their file. */
#include "dump/varint.h" /* first, since Python.h chooses the width of off_t */

#include <errno.h>
#include <stdlib.h>
#ifndef _WIN32
#include <unistd.h>
#endif

#define LARGEST_CHUNK (16 << 20) /* bytes, as MAX_PAYLOAD in dumpfile/schema.py */

/* One row of the caller's table, as in dumpfile/encoded.py. They come in the order of their rows. */
typedef struct {
    int64_t first_row, rows, coding, offset, size;
} chunk;

typedef struct {
    int file; /* -1 if the chunks are in `buffer` */
    hp_array buffer;
    uint8_t *bytes; /* room for the largest chunk of the file */
    hp_array values; /* and for its rows, when only some are wanted */
    int error;       /* an errno, or MALFORMED */
} reader;

enum { MALFORMED = -1 };

/* Inlined for each width and coding, so that no loop asks for them again. */
static inline bool decode_as(hp_cursor in, int coding, hp_array out, int item_size)
{
    in.coding = coding;
    out.item_size = item_size;
    uint64_t value;
    for (Py_ssize_t row = 0; row < out.length;) {
        if (out.length - row >= HP_PLAIN_RUN && hp_is_plain_run(&in, &value)) {
            uint8_t run[HP_PLAIN_RUN];
            memcpy(run, in.next, sizeof run);
            for (int i = 0; i < HP_PLAIN_RUN; i++)
                hp_set_item(out, row + i, run[i]);
            row += HP_PLAIN_RUN, in.next += HP_PLAIN_RUN;
            continue;
        }
        for (Py_ssize_t stop = Py_MIN(out.length, row + HP_PLAIN_RUN); row < stop; row++) {
            if (!hp_read_number(&in, &value))
                return false;
            hp_set_item(out, row, value);
        }
    }
    return true;
}

static bool decode_rows(hp_cursor in, hp_array out)
{
    if (in.coding == HP_DELTA8 && out.item_size == 8)
        return decode_as(in, HP_DELTA8, out, 8);
    if (in.coding != HP_VARINT)
        return decode_as(in, in.coding, out, out.item_size);
    return out.item_size == 1   ? decode_as(in, HP_VARINT, out, 1)
           : out.item_size == 2 ? decode_as(in, HP_VARINT, out, 2)
           : out.item_size == 4 ? decode_as(in, HP_VARINT, out, 4)
                                : decode_as(in, HP_VARINT, out, 8);
}

static int read_exactly(int file, uint8_t *into, int64_t size, int64_t offset)
{
#ifdef _WIN32
    (void)file, (void)into, (void)size, (void)offset;
    return ENOSYS;
#else
    for (int64_t done = 0; done < size;) {
        ssize_t got = pread(file, into + done, (size_t)(size - done), (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got == 0 ? MALFORMED : errno;
        done += Py_MAX(got, 0);
    }
    return 0;
#endif
}

static hp_array part_of(hp_array whole, int64_t start, int64_t length)
{
    return (hp_array){(char *)whole.items + start * whole.item_size, (Py_ssize_t)length, whole.item_size};
}

/* Decodes as many of the chunk's first rows as `out` holds. */
static bool read_chunk(reader *from, const chunk *each, hp_array out)
{
    hp_array data = {from->bytes, (Py_ssize_t)each->size, 1};
    if (from->file >= 0)
        from->error = read_exactly(from->file, from->bytes, each->size, each->offset);
    else
        data = part_of(from->buffer, each->offset, each->size);
    if (from->error == 0 && !decode_rows(hp_begin_column(data, (int)each->coding), out))
        from->error = MALFORMED;
    return from->error == 0;
}

static void read_stretch(reader *from, const chunk *each, int64_t first, hp_array out)
{
    int64_t start = Py_MAX(first, each->first_row), stop = Py_MIN(first + out.length, each->first_row + each->rows);
    if (start >= stop)
        return;
    hp_array into = part_of(out, start - first, stop - start);
    if (start == each->first_row)
        read_chunk(from, each, into);
    else if (read_chunk(from, each, part_of(from->values, 0, stop - each->first_row)))
        memcpy(into.items, part_of(from->values, start - each->first_row, 0).items,
               (size_t)into.length * (size_t)into.item_size);
}

/* Takes the picks from `next` on that are in this chunk, and returns the first that is not. */
static Py_ssize_t read_picks(reader *from, const chunk *each, const int64_t *picks, Py_ssize_t next, hp_array out)
{
    while (next < out.length && picks[next] < each->first_row)
        next++;
    Py_ssize_t stop = next;
    int64_t rows = 0;
    for (; stop < out.length && picks[stop] >= each->first_row && picks[stop] < each->first_row + each->rows; stop++)
        rows = Py_MAX(rows, picks[stop] - each->first_row + 1);
    if (rows > 0 && read_chunk(from, each, part_of(from->values, 0, rows)))
        for (; next < stop; next++)
            hp_set_item(out, next, hp_item(from->values, (Py_ssize_t)(picks[next] - each->first_row)));
    return stop;
}

/* Returns the size of the largest. No chunk has more rows than bytes. */
static size_t check_chunks(hp_arrays *arrays, const reader *from, const chunk *chunks, Py_ssize_t count)
{
    int64_t largest = 0, end = from->file >= 0 ? INT64_MAX / 2 : from->buffer.length;
    for (const chunk *each = chunks; count-- > 0 && !arrays->failed; each++) {
        if (each->first_row < 0 || each->first_row > INT32_MAX || each->rows < 0 || each->rows > each->size ||
            each->size > LARGEST_CHUNK || each->offset < 0 || each->offset > end - each->size)
            hp_reject(arrays, "a chunk is out of range");
        largest = Py_MAX(largest, each->size);
    }
    return (size_t)largest;
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *source, *chunks_object, *wanted, *out_object;
    if (!PyArg_ParseTuple(args, "OOOO", &source, &chunks_object, &wanted, &out_object))
        return NULL;
    reader from = {.file = -1};
    int first = 0;
    if ((PyLong_Check(source) && !PyArg_Parse(source, "i", &from.file)) ||
        (PyLong_Check(wanted) && !PyArg_Parse(wanted, "i", &first)))
        return NULL;
    hp_arrays arrays = {0};
    if (from.file < 0)
        from.buffer = hp_borrow(&arrays, source, 1, HP_ANY);
    hp_array words = hp_borrow(&arrays, chunks_object, 8, HP_ANY);
    hp_array out = hp_borrow_writable(&arrays, out_object, HP_ANY, HP_ANY);
    const int64_t *picks = PyLong_Check(wanted) ? NULL : hp_borrow(&arrays, wanted, 8, out.length).items;
    const chunk *chunks = words.items;
    Py_ssize_t count = words.length / (Py_ssize_t)(sizeof(chunk) / 8);
    size_t largest = check_chunks(&arrays, &from, chunks, count);
    if (!arrays.failed && out.length > 0) {
        from.bytes = malloc(from.file >= 0 ? largest + 1 : 1);
        from.values = (hp_array){malloc((largest + 1) * (size_t)out.item_size), 0, out.item_size};
        from.error = from.bytes && from.values.items ? 0 : ENOMEM;
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t i = 0, next = 0; i < count && from.error == 0; i++) {
            if (picks != NULL)
                next = read_picks(&from, &chunks[i], picks, next, out);
            else
                read_stretch(&from, &chunks[i], first, out);
        }
        Py_END_ALLOW_THREADS
        free(from.bytes);
        free(from.values.items);
    }
    if (from.error == MALFORMED)
        hp_reject(&arrays, "does not hold one value for each row");
    else if (from.error != 0)
        hp_fail(&arrays, from.error);
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_decode_methods[] = {
    {"decode", decode, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
