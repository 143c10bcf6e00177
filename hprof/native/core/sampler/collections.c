/* The collector is given a list of callbacks of our own, whose one entry also calls those in `gc.callbacks`.
 * So the program neither sees that entry nor can remove it. */
#include "sampler/sampler.h"

#include "base/clock.h"
#include "compat/control_lock.h"
#include "compat/free_lists.h"
#include "compat/gc_totals.h"
#include "compat/objects.h"
#include "sampler/blocks.h"
#include "sampler/collections.h"
#include "sampler/control.h"
#include "sampler/events.h"
#include "sampler/history.h"
#include "sampler/lock.h"
#include "service/service.h"

#define POLL_NS (250 * HP_MILLISECOND)

/* Guarded by the GIL. Ours is kept for good, since a collection may be going through it. The program's is
 * held while ours stands in for it, and is NULL otherwise. */
static PyObject *own_list, *program_list;

/* Guarded by the tables' lock. */
static bool is_polled;
static hp_gc_totals seen[NUM_GENERATIONS];

void hp_collections_poll(void)
{
    hp_collection merged = {0};
    for (int generation = 0; generation < NUM_GENERATIONS; generation++) {
        hp_gc_totals now = hp_gc_totals_of(generation);
        if (now.collections <= seen[generation].collections)
            continue;
        merged.time_ns = hp_unix_ns();
        merged.generation = (uint64_t)generation;
        merged.collected += (uint64_t)Py_MAX(now.collected - seen[generation].collected, 0);
        seen[generation] = now;
    }
    if (is_polled && merged.time_ns != 0)
        hp_history_add_collection(merged);
}

static uint64_t poll_on_watcher(void)
{
    hp_lock_tables();
    hp_collections_poll();
    hp_unlock_tables();
    return POLL_NS;
}

static void set_polled(bool is_wanted)
{
    if (is_wanted == is_polled)
        return;
    hp_lock_tables();
    hp_collections_poll();
    is_polled = is_wanted;
    hp_unlock_tables();
    (is_wanted ? hp_watcher_add : hp_watcher_remove)(poll_on_watcher);
}

uint64_t hp_note_gc_prologue(uint16_t heap, uint64_t generation)
{
    if (hp_event_is_wanted(HP_EVENT_GC_PROLOGUE)) {
        hp_lock_tables();
        hp_events_add((hp_event){
            .kind = HP_EVENT_GC_PROLOGUE, .id = generation, .time_ns = hp_unix_ns(), .heap = heap});
        hp_unlock_tables();
    }
    return hp_monotonic_ns();
}

void hp_note_gc_epilogue(uint16_t heap, uint64_t generation, uint64_t collected, uint64_t began)
{
    uint64_t duration = hp_monotonic_ns() - began, now = hp_unix_ns();
    hp_lock_tables();
    hp_history_add_collection((hp_collection){now, generation, collected, duration});
    if (hp_event_is_wanted(HP_EVENT_GC_EPILOGUE))
        hp_events_add((hp_event){.kind = HP_EVENT_GC_EPILOGUE,
                                 .id = generation,
                                 .address = duration,
                                 .size = collected,
                                 .time_ns = now,
                                 .heap = heap});
    hp_unlock_tables();
}

static uint64_t number_in(PyObject *details, const char *name)
{
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(details, &position, &key, &value);)
        if (PyUnicode_Check(key) && PyUnicode_CompareWithASCIIString(key, name) == 0 && PyLong_Check(value))
            return PyLong_AsUnsignedLongLongMask(value);
    return 0;
}

static void call_program(PyObject *const *arguments)
{
    for (Py_ssize_t i = 0; program_list != NULL && i < PyList_GET_SIZE(program_list); i++) {
        PyObject *callback = PySequence_GetItem(program_list, i);
        if (callback == NULL) { /* another thread has just taken it off */
            PyErr_Clear();
            return;
        }
        PyObject *result = PyObject_Vectorcall(callback, arguments, 2, NULL);
        if (result == NULL)
            PyErr_WriteUnraisable(callback);
        Py_XDECREF(result);
        Py_DECREF(callback);
    }
}

/* Whether a dict's key table was allocated for it, rather than taken from the interpreter's free list. */
static bool has_new_keys(PyObject *dict)
{
    hp_lock_tables();
    const hp_record *own = hp_blocks_find((uintptr_t)dict - hp_preheader_size(&PyDict_Type), 0);
    const hp_record *keys = hp_blocks_find((uintptr_t)((PyDictObject *)dict)->ma_keys, 0);
    bool is_new = own != NULL && keys != NULL && keys->id > own->id;
    hp_unlock_tables();
    return is_new;
}

/* The program's callbacks are outside the time that is measured. */
static PyObject *on_collection(PyObject *Py_UNUSED(self), PyObject *const *arguments, Py_ssize_t count)
{
    static uint64_t began;
    if (count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1]))
        Py_RETURN_NONE;
    uint64_t generation = number_in(arguments[1], "generation");
    if (PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0) {
        call_program(arguments);
        began = hp_note_gc_prologue(0, generation);
    } else {
        if (began != 0)
            hp_note_gc_epilogue(0, generation, number_in(arguments[1], "collected"), began);
        began = 0;
        if (hp_is_tracking && !HP_IS_FREE_THREADED)
            hp_free_lists_disable(); /* a full collection turns some on again */
        call_program(arguments);
    }
    if (hp_is_tracking && program_list != NULL && PyList_GET_SIZE(program_list) == 0 && has_new_keys(arguments[1]))
        hp_free_lists_clear_dict(arguments[1]);
    Py_RETURN_NONE;
}

static int make_own_list(void)
{
    static PyMethodDef definition = {"hprof_on_collection", (PyCFunction)(void (*)(void))on_collection,
                                     METH_FASTCALL, NULL};
    PyObject *module = PyImport_ImportModule("gc"); /* it keeps the list that it finds when first imported */
    if (module == NULL)
        return -1;
    Py_DECREF(module);
    own_list = Py_BuildValue("[N]", PyCFunction_New(&definition, NULL));
    return own_list ? 0 : -1;
}

static bool is_callback_wanted(void)
{
    return hp_is_tracking || hp_sampling.lists_collections || hp_event_is_wanted(HP_EVENT_GC_PROLOGUE) ||
           hp_event_is_wanted(HP_EVENT_GC_EPILOGUE);
}

static void swap_lists(bool is_wanted)
{
    PyObject **callbacks = &PyInterpreterState_Main()->gc.callbacks;
    if (is_wanted && own_list != NULL && program_list == NULL && *callbacks != NULL) {
        program_list = *callbacks;
        *callbacks = Py_NewRef(own_list);
    } else if (!is_wanted && program_list != NULL) {
        Py_XSETREF(*callbacks, program_list);
        program_list = NULL;
    }
}

int hp_collections_settle(void)
{
    if (is_callback_wanted() && own_list == NULL && make_own_list() < 0)
        return -1;
    if (is_callback_wanted() != (program_list != NULL)) {
        hp_stop_other_threads();
        swap_lists(is_callback_wanted());
        hp_resume_other_threads();
    }
    set_polled(!is_callback_wanted() && hp_sampling.interval != 0);
    return 0;
}
