#include "sampler/survivors.h"

#include "base/clock.h"
#include "compat/cached_names.h"
#include "sampler/lock.h"
#include "sampler/rows.h"
#include "service/child.h"
#include "service/service.h"

/* Samples that were taken more closely, and tracked blocks, are thinned to this interval. So what Python keeps of the
 * survivors is a small share of the heap, whatever the settings are. */
#define LEAST_INTERVAL (128 << 10)

/* Written only while the tick is removed. */
static uint64_t window_ns, least_bytes, began_ns;
static uint64_t last_digest; /* the watcher's */
static atomic_bool have_changed;

/* The interval at which a block counts as sampled, or 0 if it is no survivor. The same block gets the same answer. */
static uint32_t interval_as_survivor(const hp_record *block)
{
    if (block->time_ns < hp_child_birth.unix_ns || block->absent > HP_ALL_ABSENT / 2)
        return 0;
    if (block->interval >= LEAST_INTERVAL)
        return block->interval;
    uint64_t mixed = block->id * UINT64_C(0xBF58476D1CE4E5B9);
    double draw = hp_hash(mixed ^ mixed >> 31) * 0x1p-32;
    if (draw * LEAST_INTERVAL > (double)(block->size + block->interval)) /* most are turned down without an expm1 */
        return 0;
    bool is_kept = draw * hp_chance(block->size, block->interval) < hp_chance(block->size, LEAST_INTERVAL);
    return is_kept ? LEAST_INTERVAL : 0;
}

static uint64_t look(void)
{
    uint64_t age = hp_unix_ns() - Py_MAX(began_ns, hp_child_birth.unix_ns);
    if (age < window_ns)
        return window_ns - age;
    uint64_t bytes = 0, digest = 0;
    hp_lock_tables();
    HP_EACH_BLOCK(block) {
        uint32_t interval = interval_as_survivor(block);
        bytes += interval ? Py_MAX(block->size, interval) : 0;
        digest += interval ? hp_hash(block->id) + block->size : 0;
    }
    hp_unlock_tables();
    if (bytes < least_bytes)
        digest = 0;
    if (digest != last_digest) {
        last_digest = digest;
        have_changed = true;
        hp_pump_wake();
    }
    return window_ns;
}

static PyObject *watch_survivors(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    double seconds;
    unsigned long long least;
    if (!PyArg_ParseTuple(arguments, "dK", &seconds, &least))
        return NULL;
    hp_watcher_remove(look);
    if (seconds > 0) {
        window_ns = (uint64_t)(Py_MIN(seconds, 1e9) * 1e9);
        least_bytes = least;
        began_ns = hp_unix_ns();
        last_digest = 0;
        hp_watcher_add(look);
    }
    Py_RETURN_NONE;
}

static PyObject *survivors_have_changed(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(have_changed && atomic_exchange(&have_changed, false));
}

static PyObject *read_survivors(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    HP_ARRAY(hp_sample_row) rows = {0};
    bool has_room = true;
    unsigned long long allocated = 0;
    hp_drop_cached_names();
    hp_lock_tables();
    HP_EACH_BLOCK(block) {
        uint32_t interval = interval_as_survivor(block);
        if (interval && (has_room = has_room && hp_array_reserve(rows, 1))) {
            rows.at[rows.count] = hp_row_of_block(block);
            rows.at[rows.count++].interval = interval;
        }
    }
    for (size_t id = 1; id < hp_sites.count; id++)
        allocated += hp_sites.at[id].allocated_bytes;
    hp_unlock_tables();
    Py_ssize_t size = (Py_ssize_t)(rows.count * sizeof *rows.at);
    PyObject *result =
        has_room ? Py_BuildValue("y#K", size ? (char *)rows.at : "", size, allocated) : PyErr_NoMemory();
    hp_array_clear(rows);
    return result;
}

PyMethodDef hp_survivor_methods[] = {
    {"watch_survivors", watch_survivors, METH_VARARGS,
     "Look every so many seconds (0 stops), and tell of changes while they have so many bytes."},
    {"survivors_have_changed", survivors_have_changed, METH_NOARGS, "Whether a look has told since the last call."},
    {"read_survivors", read_survivors, METH_NOARGS, "The survivors as packed rows, and all bytes ever allocated."},
    {0},
};
