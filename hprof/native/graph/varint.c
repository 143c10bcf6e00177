/* Checks and decodes the column codings of docs/internals/dump-format.md. The bytes are untrusted. */
#include "arrays.h"

enum { VARINT, DELTA, DELTA8 };

typedef struct {
    const uint8_t *next, *end;
    int coding;
    uint64_t previous;
} cursor;

static const char MALFORMED[] = "does not hold one value for each row";

static cursor begin(hp_array data, int coding)
{
    const uint8_t *start = data.length > 0 ? data.items : (const uint8_t *)"";
    return (cursor){start, start + data.length, coding, 0};
}

static inline bool read_varint(cursor *in, uint64_t *value)
{
    if (in->next < in->end && *in->next < 0x80) {
        *value = *in->next++;
        return true;
    }
    uint64_t result = 0;
    for (int shift = 0; shift < 64 && in->next < in->end; shift += 7) {
        uint8_t byte = *in->next++;
        result |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *value = result;
            return shift < 63 || byte <= 1;
        }
    }
    return false;
}

static inline bool read_number(cursor *in, uint64_t *value)
{
    if (!read_varint(in, value))
        return false;
    if (in->coding != VARINT) {
        in->previous += (*value >> 1) ^ (0 - (*value & 1));
        *value = in->coding == DELTA8 ? in->previous << 3 : in->previous;
    }
    return true;
}

static bool read_text(cursor *in, const char **text, Py_ssize_t *size)
{
    uint64_t length;
    if (!read_varint(in, &length) || length > (uint64_t)(in->end - in->next))
        return false;
    *text = (const char *)in->next;
    *size = (Py_ssize_t)length;
    in->next += length;
    return true;
}

/* Most columns hold only one-byte varints, which need no parsing. Sets `bits` to all bytes or-ed together. */
static bool is_one_byte_each(hp_array data, int coding, Py_ssize_t rows, uint64_t *bits)
{
    if (coding != VARINT || data.length != rows)
        return false;
    const uint8_t *bytes = data.items;
    uint8_t all = 0;
    for (Py_ssize_t i = 0; i < rows; i++)
        all |= bytes[i];
    *bits = all;
    return all < 0x80;
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object;
    int coding;
    Py_ssize_t rows, row = 0;
    if (!PyArg_ParseTuple(args, "Oin", &data_object, &coding, &rows))
        return NULL;
    hp_arrays arrays = {0};
    hp_array data = hp_borrow(&arrays, data_object, 1, HP_ANY);
    uint64_t bits = 0, value;
    if (!is_one_byte_each(data, coding, rows, &bits)) {
        cursor in = begin(data, coding);
        for (; row < rows && read_number(&in, &value); row++)
            bits |= value;
        if (row != rows || in.next != in.end)
            hp_reject(&arrays, MALFORMED);
    }
    Py_XDECREF(hp_finish(&arrays, 0));
    return arrays.failed ? NULL : PyLong_FromUnsignedLongLong(bits);
}

/* Inlined for each width, so that neither loop asks for it again. Returns the rows filled. */
static inline Py_ssize_t decode_as(hp_array data, int coding, hp_array out, int item_size)
{
    out.item_size = item_size;
    Py_ssize_t row = 0;
    uint64_t value;
    if (is_one_byte_each(data, coding, out.length, &value)) {
        for (; row < out.length; row++)
            hp_set_item(out, row, ((const uint8_t *)data.items)[row]);
    }
    for (cursor in = begin(data, coding); row < out.length && read_number(&in, &value); row++)
        hp_set_item(out, row, value);
    return row;
}

static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object, *out_object;
    int coding;
    if (!PyArg_ParseTuple(args, "OiO", &data_object, &coding, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_array data = hp_borrow(&arrays, data_object, 1, HP_ANY);
    hp_array out = hp_borrow_writable(&arrays, out_object, HP_ANY, HP_ANY);
    Py_ssize_t row = out.item_size == 1   ? decode_as(data, coding, out, 1)
                     : out.item_size == 2 ? decode_as(data, coding, out, 2)
                     : out.item_size == 4 ? decode_as(data, coding, out, 4)
                                          : decode_as(data, coding, out, 8);
    if (row != out.length)
        hp_reject(&arrays, MALFORMED);
    return hp_finish(&arrays, row);
}

static PyObject *check_text(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object;
    Py_ssize_t rows, row = 0, size;
    if (!PyArg_ParseTuple(args, "On", &data_object, &rows))
        return NULL;
    hp_arrays arrays = {0};
    cursor in = begin(hp_borrow(&arrays, data_object, 1, HP_ANY), VARINT);
    for (const char *text; row < rows && read_text(&in, &text, &size);)
        row++;
    if (row != rows || in.next != in.end)
        hp_reject(&arrays, MALFORMED);
    return hp_finish(&arrays, 0);
}

/* A name that a racing thread garbled should not cost the whole dump, so bad UTF-8 is replaced. */
static PyObject *text_object(const char *text, Py_ssize_t size)
{
    PyObject *result = PyUnicode_DecodeUTF8(text, size, "surrogatepass");
    if (result != NULL || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return result;
    PyErr_Clear();
    return PyUnicode_DecodeUTF8(text, size, "replace");
}

static PyObject *decode_text(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object;
    Py_ssize_t rows, size;
    if (!PyArg_ParseTuple(args, "On", &data_object, &rows))
        return NULL;
    PyObject *texts = PyList_New(0);
    hp_arrays arrays = {.failed = texts == NULL};
    cursor in = begin(hp_borrow(&arrays, data_object, 1, HP_ANY), VARINT);
    for (Py_ssize_t row = 0; row < rows && !arrays.failed; row++) {
        const char *text;
        if (!read_text(&in, &text, &size)) {
            hp_reject(&arrays, MALFORMED);
            break;
        }
        PyObject *item = text_object(text, size);
        arrays.failed = item == NULL || PyList_Append(texts, item) < 0;
        Py_XDECREF(item);
    }
    Py_XDECREF(hp_finish(&arrays, 0));
    if (arrays.failed)
        Py_CLEAR(texts);
    return texts;
}

PyMethodDef hp_varint_methods[] = {
    {"check", check, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {"check_text", check_text, METH_VARARGS, NULL},
    {"decode_text", decode_text, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
