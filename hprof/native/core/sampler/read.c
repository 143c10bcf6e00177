/* Rows are copied to our own pages under the lock, and become Python's bytes after it:
 * making an object may call a hook, or a finalizer. */
#include "sampler/read.h"

#include "format/table.h"
#include "sampler/events.h"
#include "sampler/lock.h"
#include "sampler/portions.h"
#include "sampler/rows.h"
#include "sampler/settle.h"
#include "sampler/slices.h"
#include "sampler/symbols.h"

/* Also clears the array. */
#define AS_BYTES(array, is_whole)                                                                            \
    as_bytes((array).at, (array).count, (array).capacity, sizeof *(array).at, is_whole)

static PyObject *as_bytes(void *rows, size_t count, size_t capacity, size_t row_size, bool is_whole)
{
    PyObject *bytes =
        is_whole ? PyBytes_FromStringAndSize(rows, (Py_ssize_t)(count * row_size)) : PyErr_NoMemory();
    hp_pages_unmap(rows, capacity * row_size);
    return bytes;
}

static PyObject *read_sites(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    HP_ARRAY(hp_site_row) rows = {0};
    HP_ARRAY(hp_portion_row) portions = {0};
    hp_settle(HP_FOR_READER);
    hp_lock_tables();
    bool has_room = hp_array_reserve(rows, hp_sites.count) && hp_array_reserve(portions, hp_portions.count);
    for (size_t id = 1; has_room && id < hp_sites.count; id++)
        rows.at[rows.count++] = hp_row_of_site(&hp_sites.at[id]);
    for (size_t index = 1; has_room && index < hp_portions.count; index++)
        if (hp_portions.at[index].live_bytes != 0)
            portions.at[portions.count++] = hp_row_of_portion(&hp_portions.at[index]);
    hp_unlock_tables();
    PyObject *sites = AS_BYTES(rows, has_room);
    return Py_BuildValue("NN", sites, AS_BYTES(portions, sites != NULL));
}

static PyObject *read_samples(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned long long first, last;
    int only_tracked;
    if (!PyArg_ParseTuple(arguments, "KKp", &first, &last, &only_tracked))
        return NULL;
    HP_ARRAY(hp_sample_row) rows = {0};
    bool has_room = true;
    hp_settle(HP_FOR_READER);
    hp_lock_tables();
    HP_EACH_BLOCK(block)
        if (first <= block->time_ns && block->time_ns <= last && (block->is_tracked || !only_tracked) &&
            (has_room = has_room && hp_array_reserve(rows, 1)))
            rows.at[rows.count++] = hp_row_of_block(block);
    for (size_t i = 0; i < hp_stack_samples.count && !only_tracked; i++) {
        const hp_stack_sample *sample = &hp_stack_samples.at[i];
        if (first <= sample->time_ns && sample->time_ns <= last &&
            (has_room = has_room && hp_array_reserve(rows, 1)))
            rows.at[rows.count++] = hp_row_of_stack_sample(sample);
    }
    hp_unlock_tables();
    return AS_BYTES(rows, has_room);
}

static Py_ssize_t copy_symbol(uint32_t id, char *text)
{
    if (id == 0)
        return 0;
    memcpy(text, hp_symbol_text.at + hp_symbols.at[id].start, hp_symbols.at[id].size);
    return hp_symbols.at[id].size;
}

static PyObject *read_frame(PyObject *Py_UNUSED(module), PyObject *stack)
{
    size_t id = PyLong_AsSize_t(stack);
    if (PyErr_Occurred())
        return NULL;
    char function[HP_MAX_TEXT], file[HP_MAX_TEXT];
    hp_lock_tables();
    hp_node node = id < hp_nodes.count ? hp_nodes.at[id] : (hp_node){0};
    Py_ssize_t function_size = copy_symbol(node.location.function, function);
    Py_ssize_t file_size = copy_symbol(node.location.file, file);
    hp_unlock_tables();
    return Py_BuildValue("Iy#y#II", node.parent, function, function_size, file, file_size,
                         (unsigned)node.location.line, (unsigned)node.location.flags);
}

static PyObject *take_events(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_event_array events = hp_events_take();
    return AS_BYTES(events, true);
}

static PyObject *update_slices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    HP_ARRAY(hp_slice_row) rows = {0};
    hp_lock_tables();
    bool has_room = hp_array_reserve(rows, hp_closed_slices.count + 1);
    if (has_room && hp_is_tracking)
        rows.count = hp_slices_update(rows.at);
    hp_blocks_shrink();
    hp_unlock_tables();
    return AS_BYTES(rows, has_room);
}

static PyObject *count_tracked(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_lock_tables();
    size_t count = hp_live_blocks.tracked;
    hp_unlock_tables();
    return PyLong_FromSize_t(count);
}

/* The collector's links, and the pointers to a managed dict, lie before an object in its block. */
static PyObject *tracked_id(PyObject *Py_UNUSED(module), PyObject *object)
{
    uint64_t id = 0;
    hp_lock_tables();
    for (size_t offset = 0; offset <= 4 * sizeof(void *) && id == 0; offset += 2 * sizeof(void *)) {
        const hp_record *block = hp_blocks_find((uintptr_t)object - offset, 0);
        if (block != NULL && block->is_tracked && block->size > offset)
            id = block->id;
    }
    hp_unlock_tables();
    return PyLong_FromUnsignedLongLong(id);
}

static PyObject *read_totals(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_settle(HP_FOR_READER);
    hp_lock_tables();
    unsigned long long live = hp_live_bytes, peak = hp_peak_bytes;
    hp_unlock_tables();
    return Py_BuildValue("KK", live, peak);
}

static PyObject *reset_peaks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_settle(HP_FOR_READER);
    hp_lock_tables();
    hp_peak_bytes = hp_live_bytes;
    for (size_t id = 1; id < hp_sites.count; id++)
        hp_sites.at[id].peak_bytes = hp_sites.at[id].live_bytes;
    hp_unlock_tables();
    Py_RETURN_NONE;
}

static PyObject *read_collections(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    HP_ARRAY(hp_collection) rows = {0};
    hp_lock_tables();
    bool has_room = hp_array_reserve(rows, hp_collections.count);
    for (; has_room && rows.count < hp_collections.count; rows.count++)
        rows.at[rows.count] = hp_collections.at[rows.count];
    hp_unlock_tables();
    return AS_BYTES(rows, has_room);
}

PyMethodDef hp_read_methods[] = {
    {"read_sites", read_sites, METH_NOARGS, "Every site, and every live portion of one, as packed rows."},
    {"read_samples", read_samples, METH_VARARGS, "The samples from one time to another, as packed rows."},
    {"read_frame", read_frame, METH_O, "A stack's caller, function, file, line and flags."},
    {"take_events", take_events, METH_NOARGS, "Take the waiting events, as packed rows."},
    {"update_slices", update_slices, METH_NOARGS,
     "End a time slice, and give the changed ones as packed rows."},
    {"count_tracked", count_tracked, METH_NOARGS, "The number of live tracked blocks."},
    {"read_totals", read_totals, METH_NOARGS, "The live bytes of all sites, and the peak of that."},
    {"reset_peaks", reset_peaks, METH_NOARGS, "Lower every peak to what is live."},
    {"read_collections", read_collections, METH_NOARGS, "The latest collections, as packed rows."},
    {"tracked_id", tracked_id, METH_O, "The id of the tracked block that holds an object, or 0."},
    {0},
};
