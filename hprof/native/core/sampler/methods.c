/* Python's control of the sampler. The GIL guards the settings, and the lock too those that the recorder copies. */
#include "sampler/methods.h"

#include "compat/free_lists.h"
#include "sampler/callbacks.h"
#include "sampler/capture.h"
#include "sampler/collections.h"
#include "sampler/control.h"
#include "sampler/copy.h"
#include "sampler/countdown.h"
#include "sampler/embedder.h"
#include "sampler/events.h"
#include "sampler/history.h"
#include "sampler/hooks.h"
#include "sampler/labels.h"
#include "sampler/lock.h"
#include "sampler/peak.h"
#include "sampler/read.h"
#include "sampler/settle.h"
#include "sampler/survivors.h"
#include "sampler/tree.h"

hp_sampling_settings hp_sampling;

static void set_native(bool native)
{
    if (native == hp_sampling.native)
        return;
    hp_lock_tables();
    hp_sampling.native = native;
    hp_unlock_tables();
    hp_switch_native(native);
    if (!native)
        HP_LOSING_SAMPLES(hp_tables_drop_native_blocks());
}

/* The hooks stay when sampling stops, to follow the samples that are live. */
static PyObject *set_sampling(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned interval;
    int depth, native;
    if (!PyArg_ParseTuple(arguments, "Iip", &interval, &depth, &native))
        return NULL;
    hp_lock_tables();
    hp_stack_depth = Py_MAX(1, Py_MIN(depth, HP_MAX_STACK_DEPTH));
    hp_sampling.interval = interval;
    hp_sampling.last_interval = interval ? interval : hp_sampling.last_interval;
    hp_unlock_tables();
    if (interval != 0) {
        hp_hooks_want(HP_FOR_SAMPLING, true);
        hp_settle_on_watcher(true);
    }
    hp_settle(HP_FOR_READER);
    hp_countdown_set_interval(interval);
    set_native(native);
    return hp_collections_settle() < 0 ? NULL : PyBool_FromLong(hp_hooks_settle());
}

static PyObject *seed_sampling(PyObject *Py_UNUSED(module), PyObject *seed)
{
    uint64_t value = PyLong_AsUnsignedLongLongMask(seed);
    if (PyErr_Occurred())
        return NULL;
    hp_countdown_seed(value);
    Py_RETURN_NONE;
}

static PyObject *start_tracking(PyObject *Py_UNUSED(module), PyObject *with_stacks)
{
    hp_hooks_want(HP_FOR_TRACKING, true);
    if (!hp_hooks_settle()) {
        hp_hooks_want(HP_FOR_TRACKING, false);
        Py_RETURN_FALSE;
    }
    hp_free_lists_disable();
    hp_tables_start_tracking(with_stacks == Py_True);
    return hp_collections_settle() < 0 ? NULL : Py_NewRef(Py_True);
}

static void end_tracking(void)
{
    hp_free_lists_enable();
    hp_hooks_want(HP_FOR_TRACKING, false);
}

static PyObject *stop_tracking(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    HP_LOSING_SAMPLES(hp_tables_stop_tracking(hp_sampling.interval));
    end_tracking();
    return hp_collections_settle() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *want_events(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned kinds;
    if (!PyArg_ParseTuple(arguments, "Ip", &kinds, &hp_sampling.lists_collections))
        return NULL;
    hp_events_want(kinds);
    return hp_collections_settle() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *check_hooks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_tables_publish_counts();
    return PyBool_FromLong(hp_hooks_settle());
}

static PyObject *forget_parents_events(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_lock_tables();
    hp_events_clear();
    hp_unlock_tables();
    Py_RETURN_NONE;
}

static PyObject *clear_sampler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_countdown_set_interval(0);
    hp_events_want(0);
    hp_settle_on_watcher(false);
    set_native(false);
    hp_lock_tables();
    hp_sampling = (hp_sampling_settings){0};
    hp_unlock_tables();
    hp_tables_clear();
    end_tracking();
    hp_hooks_want(HP_FOR_SAMPLING, false);
    return hp_collections_settle() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"set_sampling", set_sampling, METH_VARARGS, "Set the interval (0 stops), stack depth and native hooks."},
    {"seed_sampling", seed_sampling, METH_O,
     "Make this thread's draws, and those of later threads, repeatable."},
    {"start_tracking", start_tracking, METH_O, "Record every block, with stacks or without."},
    {"stop_tracking", stop_tracking, METH_NOARGS, "Keep only a sample of the tracked blocks."},
    {"want_events", want_events, METH_VARARGS, "Keep events of the kinds whose bits are set."},
    {"check_hooks", check_hooks, METH_NOARGS, "Put the hooks back if another tool has removed them."},
    {"forget_parents_events", forget_parents_events, METH_NOARGS, "In a child: drop the events that are queued."},
    {"clear_sampler", clear_sampler, METH_NOARGS, "Stop everything, and forget all that was recorded."},
    {0},
};

int hp_sampler_add_to(PyObject *module)
{
    hp_capture_prepare();
    if (PyModule_AddFunctions(module, methods) < 0 || PyModule_AddFunctions(module, hp_read_methods) < 0 ||
        PyModule_AddFunctions(module, hp_label_methods) < 0)
        return -1;
    if (PyModule_AddFunctions(module, hp_copy_methods) < 0 || PyModule_AddFunctions(module, hp_survivor_methods) < 0)
        return -1;
    return PyModule_AddFunctions(module, hp_embedder_methods);
}
