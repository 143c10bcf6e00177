/* Checks a chunk of a column when its file is read, and decodes text. */
#include "dump/varint.h"

static const char MALFORMED[] = "does not hold one value for each row";

static bool read_text(hp_cursor *in, const char **text, Py_ssize_t *size)
{
    uint64_t length;
    if (!hp_read_varint(in, &length) || length > (uint64_t)(in->end - in->next))
        return false;
    *text = (const char *)in->next;
    *size = (Py_ssize_t)length;
    in->next += length;
    return true;
}

static bool has_numbers(hp_array data, int coding, Py_ssize_t rows, uint64_t *all_bits)
{
    hp_cursor in = hp_begin_column(data, coding);
    uint64_t bits = 0, value;
    for (Py_ssize_t row = 0; row < rows;) {
        if (rows - row >= HP_PLAIN_RUN && hp_is_plain_run(&in, &value)) {
            bits |= value, row += HP_PLAIN_RUN, in.next += HP_PLAIN_RUN;
            continue;
        }
        for (Py_ssize_t stop = Py_MIN(rows, row + HP_PLAIN_RUN); row < stop; row++, bits |= value)
            if (!hp_read_number(&in, &value))
                return false;
    }
    *all_bits = bits;
    return rows >= 0 && in.next == in.end;
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object;
    int coding;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(args, "Oin", &data_object, &coding, &rows))
        return NULL;
    hp_arrays arrays = {0};
    uint64_t bits = 0;
    if (!has_numbers(hp_borrow(&arrays, data_object, 1, HP_ANY), coding, rows, &bits))
        hp_reject(&arrays, MALFORMED);
    Py_XDECREF(hp_finish(&arrays, 0));
    return arrays.failed ? NULL : PyLong_FromUnsignedLongLong(bits);
}

/* Counts the bytes that end a value, in loops that the compiler does many bytes at a time. False also where a
 * value is so long that it may not fit in 64 bits. */
static bool has_short_numbers(const uint8_t *bytes, Py_ssize_t size, Py_ssize_t rows)
{
    Py_ssize_t ends = 0;
    for (Py_ssize_t start = 0; start < size; start += 128) {
        uint8_t some = 0;
        for (Py_ssize_t i = start, stop = Py_MIN(size, start + 128); i < stop; i++)
            some += bytes[i] < 0x80;
        ends += some;
    }
    uint8_t runs_on = size > 0 ? bytes[size - 1] : 0;
    for (Py_ssize_t i = 0; i < size - 8; i++) {
        const uint8_t *at = bytes + i;
        runs_on |= at[0] & at[1] & at[2] & at[3] & at[4] & at[5] & at[6] & at[7] & at[8];
    }
    return ends == rows && runs_on < 0x80;
}

static PyObject *check_addresses(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(args, "On", &data_object, &rows))
        return NULL;
    hp_arrays arrays = {0};
    hp_array data = hp_borrow(&arrays, data_object, 1, HP_ANY);
    uint64_t bits;
    if (!has_short_numbers(data.items, data.length, rows) && !has_numbers(data, HP_VARINT, rows, &bits))
        hp_reject(&arrays, MALFORMED);
    return hp_finish(&arrays, 0);
}

static PyObject *check_text(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *data_object;
    Py_ssize_t rows, row = 0, size;
    if (!PyArg_ParseTuple(args, "On", &data_object, &rows))
        return NULL;
    hp_arrays arrays = {0};
    hp_cursor in = hp_begin_column(hp_borrow(&arrays, data_object, 1, HP_ANY), HP_VARINT);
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
    hp_cursor in = hp_begin_column(hp_borrow(&arrays, data_object, 1, HP_ANY), HP_VARINT);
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
    {"check_addresses", check_addresses, METH_VARARGS, NULL},
    {"check_text", check_text, METH_VARARGS, NULL},
    {"decode_text", decode_text, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
