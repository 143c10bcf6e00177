#include "compat/free_threading_test.h"

#ifdef Py_GIL_DISABLED
#include "compat/control_lock.h"
#include "compat/mimalloc.h"
#include "compat/probe.h"
#include "compat/refcounts.h"
#include "compat/thread_states.h"

#define FARTHEST_GLOBAL_PAUSE (32 * 1024) /* into _PyRuntime, which is ten times as large */

static PyHeapTypeObject *some_class; /* borrowed, while knows_counts runs */

/* The global pause follows a lock that each interpreter's pause holds as a reader. */
static const struct _stoptheworld_state *find_global_pause(void)
{
    const uintptr_t *words = (const uintptr_t *)&_PyRuntime;
    for (size_t i = 0; i < FARTHEST_GLOBAL_PAUSE / sizeof *words; i++) {
        const struct _stoptheworld_state *pause = (const void *)&words[i + 1];
        const uint8_t *flags = (const uint8_t *)pause + offsetof(struct _stoptheworld_state, requested);
        size_t readers = words[i] >> 2;
        if (readers - 1 < 1024 && flags[0] == 0 && flags[1] == 0 && flags[2] == 1 && pause->thread_countdown == 0 &&
            pause->requester == NULL)
            return pause;
    }
    return NULL;
}

static bool knows_pauses(PyInterpreterState *interpreter)
{
    PyThreadState *thread = PyThreadState_Get();
    const struct _stoptheworld_state *own = &HP_FIELD(interpreter, HP_HANDLERS, stoptheworld);
    hp_stop_other_threads();
    bool is_known = own->requested && own->world_stopped && own->requester == thread && !hp_pause_is_incomplete(own) &&
                    hp_thread_is_attached(thread) && (hp_found.global_pause = find_global_pause()) != NULL;
    hp_resume_other_threads();
    return is_known;
}

static bool has_unique_ids(PyInterpreterState *interpreter)
{
    const struct _Py_unique_id_pool *ids = &HP_FIELD(interpreter, HP_FREE_LISTS, unique_ids);
    Py_ssize_t id = some_class->unique_id;
    return id > 0 && id <= ids->size && ids->size < HP_MOST_REFERENCES &&
           hp_probe_can_read((void *)((uintptr_t)ids->table + (uintptr_t)(id - 1) * sizeof *ids->table), sizeof *ids->table) &&
           ids->table[id - 1].obj == (PyObject *)some_class;
}

static Py_ssize_t own_count_of(const PyHeapTypeObject *class)
{
    PyThreadState *thread = PyThreadState_Get();
    const Py_ssize_t *count = HP_THREAD_FIELD(thread, refcounts).values + (class->unique_id - 1);
    return class->unique_id <= HP_THREAD_FIELD(thread, refcounts).size && hp_probe_can_read(count, sizeof *count) ? *count : 0;
}

/* An instance counts its class in its thread's table. */
static bool knows_counts(PyInterpreterState *interpreter)
{
    static PyType_Slot no_slots[1];
    static PyType_Spec spec = {"hprof.SelfTest", .slots = no_slots};
    PyObject *class = PyType_FromSpec(&spec), *instance = class ? PyObject_CallNoArgs(class) : NULL;
    bool is_known = instance != NULL;
    if (is_known) {
        some_class = (PyHeapTypeObject *)class;
        hp_stop_other_threads(); /* a new class of theirs could move the table */
        is_known = hp_probe_find(interpreter, HP_FREE_LISTS, has_unique_ids);
        hp_resume_other_threads();
        Py_ssize_t before = own_count_of(some_class);
        Py_DECREF(instance);
        is_known = is_known && own_count_of(some_class) == before - 1 && hp_has_plausible_count(class);
    }
    Py_XDECREF(class);
    return is_known;
}

const char *hp_test_free_threading(PyInterpreterState *interpreter)
{
    return !knows_pauses(interpreter)   ? "pauses"
           : !knows_counts(interpreter) ? "reference counts"
           : !hp_knows_mimalloc()       ? "allocator"
                                        : NULL;
}
#else
const char *hp_test_free_threading(PyInterpreterState *Py_UNUSED(interpreter))
{
    return NULL;
}
#endif
