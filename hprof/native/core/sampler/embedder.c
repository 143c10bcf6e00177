/* What hprof.Heap reports. The calls hold the GIL, and do nothing while neither sampling nor tracking is on.
 */
#include "sampler/embedder.h"

#include "base/self.h"
#include "sampler/collections.h"
#include "sampler/control.h"
#include "sampler/countdown.h"
#include "sampler/sampler.h"
#include "sampler/sites.h"

/* The first argument is the heap's number, which hprof.Heap binds. */
static bool read_numbers(const char *usage, PyObject *const *arguments, Py_ssize_t given, uint64_t *numbers,
                         int count)
{
    if (given != count) {
        PyErr_Format(PyExc_TypeError, "expected Heap.%s", usage);
        return false;
    }
    for (int i = 0; i < count; i++) {
        Py_ssize_t number = PyNumber_AsSsize_t(arguments[i], NULL);
        if (number == -1 && PyErr_Occurred())
            return false;
        if ((uint64_t)number >> (i == 0 ? 8 : HP_HEAP_ADDRESS_BITS) || (i == 0 && number == 0)) {
            PyErr_Format(PyExc_ValueError, "Heap.%s takes numbers from 0 to below 2**%d, not %R", usage,
                         HP_HEAP_ADDRESS_BITS, arguments[i]);
            return false;
        }
        numbers[i] = (uint64_t)number;
    }
    return true;
}

/* Each block is drawn for by itself, with the chance that a countdown would give it. */
static PyObject *heap_allocate(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t numbers[3];
    if (!read_numbers("allocate(address, size)", arguments, count, numbers, 3))
        return NULL;
    uint16_t heap = (uint16_t)numbers[0];
    uint64_t key = hp_heap_key(heap, numbers[1]), size = numbers[2];
    bool is_tracked = hp_is_tracking;
    uint32_t interval = is_tracked ? 0 : hp_sampling.interval;
    hp_note_free_in(heap, key);
    if (hp_own_code == 0 && (is_tracked || (interval && hp_random_fraction() <= hp_chance(size, interval))))
        hp_note_allocation(&(hp_allocation){.address = (void *)key,
                                            .size = size,
                                            .interval = interval,
                                            .origin = HP_FROM_EMBEDDER,
                                            .heap = heap,
                                            .is_tracked = is_tracked});
    Py_RETURN_NONE;
}

static PyObject *heap_move(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t numbers[3];
    if (!read_numbers("move(old_address, address)", arguments, count, numbers, 3))
        return NULL;
    uint16_t heap = (uint16_t)numbers[0];
    hp_note_move_in(heap, hp_heap_key(heap, numbers[1]), hp_heap_key(heap, numbers[2]));
    Py_RETURN_NONE;
}

static PyObject *heap_free(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t numbers[2];
    if (!read_numbers("free(address)", arguments, count, numbers, 2))
        return NULL;
    uint16_t heap = (uint16_t)numbers[0];
    hp_note_free_in(heap, hp_heap_key(heap, numbers[1]));
    Py_RETURN_NONE;
}

static PyObject *heap_free_range(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    uint64_t numbers[3];
    if (!read_numbers("free_range(start, end)", arguments, count, numbers, 3))
        return NULL;
    uint16_t heap = (uint16_t)numbers[0];
    hp_note_free_range_in(heap, hp_heap_key(heap, numbers[1]), hp_heap_key(heap, numbers[2]));
    Py_RETURN_NONE;
}

static PyObject *heap_collection_began(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                       Py_ssize_t count)
{
    uint64_t numbers[2];
    if (!read_numbers("collection_began(generation)", arguments, count, numbers, 2))
        return NULL;
    return PyLong_FromUnsignedLongLong(hp_note_gc_prologue((uint16_t)numbers[0], numbers[1]));
}

static PyObject *heap_collection_ended(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                       Py_ssize_t count)
{
    uint64_t numbers[3];
    if (!read_numbers("collection_ended(collected)", arguments, count - 1, numbers, 3))
        return NULL;
    uint64_t began = PyLong_AsUnsignedLongLong(arguments[3]);
    if (PyErr_Occurred())
        return NULL;
    hp_note_gc_epilogue((uint16_t)numbers[0], numbers[1], numbers[2], began);
    Py_RETURN_NONE;
}

static PyObject *take_stack(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromUnsignedLong(hp_stack_of_caller());
}

#define FAST(function) #function, (PyCFunction)(void (*)(void))function, METH_FASTCALL

PyMethodDef hp_embedder_methods[] = {
    {FAST(heap_allocate), "A block was allocated. It replaces any that was at its address."},
    {FAST(heap_move), "A block moved, and keeps its id."},
    {FAST(heap_free), "A block was freed."},
    {FAST(heap_free_range), "Every block that starts from `start` up to `end` was freed."},
    {FAST(heap_collection_began), "Returns what heap_collection_ended needs."},
    {FAST(heap_collection_ended), "Takes the heap, the generation, the number collected, and when it began."},
    {"take_stack", take_stack, METH_NOARGS, "The number of the caller's stack."},
    {0},
};
