#include "arrays.h"

#include <errno.h>
#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

static hp_array borrow(hp_arrays *arrays, PyObject *object, int item_size, Py_ssize_t length, int flags)
{
    hp_array none = {NULL, 0, 1};
    if (arrays->count == HP_MAX_ARRAYS)
        hp_reject(arrays, "too many arrays");
    if (arrays->failed)
        return none;
    Py_buffer *view = &arrays->views[arrays->count];
    if (PyObject_GetBuffer(object, view, flags | PyBUF_C_CONTIGUOUS) < 0) {
        arrays->failed = true;
        return none;
    }
    arrays->count++;
    Py_ssize_t size = view->itemsize;
    if ((size != 1 && size != 2 && size != 4 && size != 8) || (item_size != HP_ANY && size != item_size))
        hp_reject(arrays, "an array has the wrong item size");
    else if (view->len / size >= INT32_MAX || (length != HP_ANY && view->len / size != length))
        hp_reject(arrays, "an array has the wrong length");
    else if (view->len > 0 && (uintptr_t)view->buf % (uintptr_t)size != 0)
        hp_reject(arrays, "an array is not aligned");
    return arrays->failed ? none : (hp_array){view->buf, view->len / size, (int)size};
}

hp_array hp_borrow(hp_arrays *arrays, PyObject *object, int item_size, Py_ssize_t length)
{
    return borrow(arrays, object, item_size, length, 0);
}

hp_array hp_borrow_writable(hp_arrays *arrays, PyObject *object, int item_size, Py_ssize_t length)
{
    return borrow(arrays, object, item_size, length, PyBUF_WRITABLE);
}

void hp_reject(hp_arrays *arrays, const char *message)
{
    if (!arrays->failed)
        PyErr_SetString(PyExc_ValueError, message);
    arrays->failed = true;
}

void hp_fail(hp_arrays *arrays, int error)
{
    errno = error;
    if (error == ENOMEM)
        PyErr_NoMemory();
    else
        PyErr_SetFromErrno(PyExc_OSError);
    arrays->failed = true;
}

/* As NumPy does for its arrays. With small pages, faults take as long as the work itself. */
static void prefer_huge_pages(void *start, size_t size)
{
#ifdef MADV_HUGEPAGE
    const uintptr_t huge = (uintptr_t)2 << 20;
    uintptr_t first = ((uintptr_t)start + huge - 1) & ~(huge - 1), end = ((uintptr_t)start + size) & ~(huge - 1);
    if (first < end)
        madvise((void *)first, end - first, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}

int32_t *hp_scratch(hp_arrays *arrays, size_t count)
{
    if (arrays->failed)
        return NULL;
    int32_t *scratch = calloc(count + 1, sizeof *scratch);
    if (scratch == NULL)
        hp_fail(arrays, ENOMEM);
    else
        prefer_huge_pages(scratch, count * sizeof *scratch);
    return scratch;
}

void hp_check_range(hp_arrays *arrays, hp_array array, int32_t low, Py_ssize_t high)
{
    const int32_t *items = array.items;
    int outside = 0;
    for (Py_ssize_t i = 0; i < array.length; i++)
        outside |= (items[i] < low) | (items[i] >= (int32_t)high);
    if (outside)
        hp_reject(arrays, "an index is out of range");
}

PyObject *hp_finish(hp_arrays *arrays, Py_ssize_t result)
{
    while (arrays->count > 0)
        PyBuffer_Release(&arrays->views[--arrays->count]);
    return arrays->failed ? NULL : PyLong_FromSsize_t(result);
}
