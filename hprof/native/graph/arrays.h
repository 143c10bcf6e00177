/* Borrows the memory of NumPy arrays through the buffer protocol, so that the kernels need no NumPy headers.
 * Callers own every array, results included; a kernel allocates only its scratch space. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

#define HP_MAX_ARRAYS 16

/* The arrays of one call. Start it zeroed. After the first failure an exception is set,
 * `failed` is true and further borrowing does nothing, so one check after the last is enough. */
typedef struct {
    Py_buffer views[HP_MAX_ARRAYS];
    int count;
    bool failed;
} hp_arrays;

typedef struct {
    void *items;
    Py_ssize_t length;
    int item_size;
} hp_array;

#ifdef __GNUC__
#define HP_PREFETCH(address) __builtin_prefetch(address)
#else
#define HP_PREFETCH(address) ((void)(address))
#endif

/* A search that goes depth first moves slowly through many parts of an array at once, more than the processor can
 * follow. This asks for what comes a little after `place`, which need not be in the array. */
static inline void hp_read_on(const void *place)
{
    HP_PREFETCH((const void *)((uintptr_t)place + 128));
}

enum { HP_ANY = -1 }; /* for `item_size`: 1, 2, 4 or 8; for `length`: any below 2^31 */

hp_array hp_borrow(hp_arrays *arrays, PyObject *object, int item_size, Py_ssize_t length);
hp_array hp_borrow_writable(hp_arrays *arrays, PyObject *object, int item_size, Py_ssize_t length);

/* Fails the call with a ValueError, unless it has failed already. */
void hp_reject(hp_arrays *arrays, const char *message);

/* Fails it with a MemoryError for ENOMEM, and else with an OSError. */
void hp_fail(hp_arrays *arrays, int error);

/* Zeroed scratch space for `count` numbers, to be given to free(). NULL fails the call with a MemoryError. */
int32_t *hp_scratch(hp_arrays *arrays, size_t count);

/* Rejects the call unless every int32 of `array` is at least `low` and below `high`. */
void hp_check_range(hp_arrays *arrays, hp_array array, int32_t low, Py_ssize_t high);

/* Gives the arrays back. Returns `result` as a Python int, or NULL if the call failed. */
PyObject *hp_finish(hp_arrays *arrays, Py_ssize_t result);

/* An item of an unsigned array of any width. */
static inline uint64_t hp_item(hp_array array, Py_ssize_t index)
{
    switch (array.item_size) {
    case 1:
        return ((const uint8_t *)array.items)[index];
    case 2:
        return ((const uint16_t *)array.items)[index];
    case 4:
        return ((const uint32_t *)array.items)[index];
    default:
        return ((const uint64_t *)array.items)[index];
    }
}

static inline void hp_set_item(hp_array array, Py_ssize_t index, uint64_t value)
{
    switch (array.item_size) {
    case 1:
        ((uint8_t *)array.items)[index] = (uint8_t)value;
        break;
    case 2:
        ((uint16_t *)array.items)[index] = (uint16_t)value;
        break;
    case 4:
        ((uint32_t *)array.items)[index] = (uint32_t)value;
        break;
    default:
        ((uint64_t *)array.items)[index] = value;
    }
}
