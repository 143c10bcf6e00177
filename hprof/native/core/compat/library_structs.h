/* The private structs of the standard library that differ between versions, as far as they are needed. */
#pragma once

#include "compat/python.h"

typedef struct {
    PyObject_VAR_HEAD
    char *items;
    Py_ssize_t allocated;
    struct {
#if PY_VERSION_HEX >= 0x030F0000
        char typecode[3];
#else
        char typecode;
#endif
        int item_size;
    } *kind;
} hp_array_object;

typedef struct {
    PyObject_HEAD
    Py_UCS4 *characters;
    Py_ssize_t position, length;
    size_t capacity;
    int state;
#if PY_VERSION_HEX >= 0x030E0000
    _PyUnicodeWriter *writer;
#elif PY_VERSION_HEX >= 0x030C0000
    _PyUnicodeWriter writer[1];
#else
    PyObject *large, *small;
#endif
} hp_string_io;

/* Gives the objects in which a StringIO gathers what is written, and returns how many. Any may be NULL. */
static inline int hp_string_io_buffers(const hp_string_io *stream, PyObject *buffers[2])
{
    if (stream->state != 2) /* it no longer gathers them elsewhere */
        return 0;
#if PY_VERSION_HEX >= 0x030C0000
    const _PyUnicodeWriter *writer = stream->writer;
    buffers[0] = writer ? writer->buffer : NULL;
    return 1;
#else
    buffers[0] = stream->large;
    buffers[1] = stream->small;
    return 2;
#endif
}
