/* Each test holds whatever the program or its embedder has done, and whatever threads without the GIL do. */
#include "compat/self_test.h"

#include "compat/frame_slots.h"
#include "compat/gc_trigger.h"
#include "compat/gil.h"
#include "compat/moved_fields.h"
#include "compat/probe.h"

/* From 3.13 the interpreter publishes some offsets, for debuggers. */
static bool agrees_with_published_offsets(void)
{
#if PY_VERSION_HEX >= 0x030D0000
#define AGREES(name, type, field) (_PyRuntime.debug_offsets.name == offsetof(type, field))
    return AGREES(runtime_state.finalizing, _PyRuntimeState, _finalizing) &&
           AGREES(runtime_state.interpreters_head, _PyRuntimeState, interpreters.head) &&
           AGREES(interpreter_state.id, PyInterpreterState, id) &&
           AGREES(interpreter_state.next, PyInterpreterState, next) &&
           AGREES(interpreter_state.threads_head, PyInterpreterState, threads.head) &&
           AGREES(interpreter_state.ceval_gil, PyInterpreterState, ceval.gil) &&
           AGREES(interpreter_state.gc, PyInterpreterState, gc) &&
           AGREES(gc.collecting, struct _gc_runtime_state, collecting) &&
           AGREES(thread_state.next, PyThreadState, next) && AGREES(thread_state.status, PyThreadState, _status) &&
           AGREES(thread_state.thread_id, PyThreadState, thread_id) &&
           AGREES(thread_state.native_thread_id, PyThreadState, native_thread_id) &&
           AGREES(interpreter_frame.previous, _PyInterpreterFrame, previous) &&
           AGREES(interpreter_frame.owner, _PyInterpreterFrame, owner) &&
           AGREES(code_object.filename, PyCodeObject, co_filename) &&
           AGREES(code_object.qualname, PyCodeObject, co_qualname) &&
           AGREES(code_object.linetable, PyCodeObject, co_linetable) &&
           AGREES(code_object.localsplusnames, PyCodeObject, co_localsplusnames);
#else
    return true;
#endif
}

static bool knows_runtime(PyInterpreterState *interpreter)
{
    return hp_probe_begin(interpreter) && _PyRuntime.interpreters.main == interpreter &&
           interpreter->runtime == &_PyRuntime && interpreter->next == NULL &&
           interpreter->id == PyInterpreterState_GetID(interpreter) &&
           interpreter->ceval.recursion_limit == Py_GetRecursionLimit() && agrees_with_published_offsets();
}

static bool knows_thread(PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030E0000
    PyObject **loop = &HP_THREAD_FIELD(thread, asyncio_running_loop);
    PyObject **task = &HP_THREAD_FIELD(thread, asyncio_running_task);
    if (!hp_probe_can_read(loop, sizeof *loop) || (*loop && !hp_probe_is_object(*loop)) ||
        !hp_probe_can_read(task, sizeof *task) || (*task && !hp_probe_is_object(*task)))
        return false;
#elif PY_VERSION_HEX < 0x030C0000
    if ((PyThreadState *)_PyRuntime.gilstate.tstate_current._value != thread)
        return false;
#endif
    PyObject *dict = PyThreadState_GetDict();
    return thread->interp == PyInterpreterState_Main() && thread->dict == dict &&
           thread->id == PyThreadState_GetID(thread);
}

/* An embedder that swaps thread states holds the GIL in the name of another. */
static bool knows_gil(PyInterpreterState *interpreter)
{
    hp_gil *gil = hp_gil_of(interpreter);
    return hp_probe_can_read(gil, sizeof *gil) &&
           (HP_IS_FREE_THREADED || (HP_GIL_FIELD(gil, locked) == 1 && hp_gil_holder(gil) != NULL));
}

/* Frames, generators and code end in an array, so their sizes tell where that begins. */
static bool knows_sizes(void)
{
    size_t frame = offsetof(_PyInterpreterFrame, localsplus);
    return (size_t)PyFrame_Type.tp_basicsize == offsetof(PyFrameObject, _f_frame_data) + frame &&
           (size_t)PyGen_Type.tp_basicsize == offsetof(PyGenObject, gi_iframe) + frame &&
           PyCode_Type.tp_basicsize == offsetof(PyCodeObject, co_code_adaptive);
}

/* The import system is written in Python, so a frame is running. */
static bool knows_frames(PyThreadState *thread)
{
    PyFrameObject *object = PyEval_GetFrame();
#if PY_VERSION_HEX < 0x030D0000
    if (!hp_probe_can_read(thread->cframe, sizeof *thread->cframe))
        return false;
#endif
    _PyInterpreterFrame *frame = hp_innermost_frame(thread);
    if (!knows_sizes() || object == NULL || object->f_frame != frame || !hp_probe_can_read(frame, sizeof *frame))
        return false;
    PyCodeObject *code = PyFrame_GetCode(object);
    bool is_known = frame->frame_obj == object && frame->f_globals == PyEval_GetGlobals() &&
                    hp_frame_code_slot(frame).object == (PyObject *)code && !hp_is_entry_frame(frame) &&
                    hp_running_instruction(frame, code) * (int)sizeof(_Py_CODEUNIT) == PyFrame_GetLasti(object);
    Py_DECREF(code);
    return is_known;
}

static bool is_ring(const PyGC_Head *head)
{
    return hp_probe_can_read(hp_gc_next(head), sizeof *head) && hp_gc_previous(hp_gc_next(head)) == head;
}

static bool knows_collector(PyInterpreterState *interpreter)
{
    PyObject *newest = PyList_New(0);
    bool is_known = newest != NULL && hp_is_tracked(newest) &&
                    (!HP_HAS_GC_LISTS || hp_gc_next(hp_gc_head(newest)) == hp_gc_list(interpreter, 0));
    Py_XDECREF(newest);
    for (int i = 0; HP_HAS_GC_LISTS && i < HP_GC_LISTS; i++)
        is_known = is_known && is_ring(hp_gc_list(interpreter, i));
    const struct _gc_runtime_state *collector = &interpreter->gc;
#if PY_VERSION_HEX >= 0x030F0000
    is_known = is_known && hp_probe_can_read(collector->generation_stats, offsetof(struct gc_stats, old[1].index));
#endif
    return is_known && collector->enabled == PyGC_IsEnabled() && (unsigned)collector->collecting <= 1 &&
           hp_probe_is_a(collector->garbage, Py_TPFLAGS_LIST_SUBCLASS) &&
           (collector->callbacks == NULL || hp_probe_is_a(collector->callbacks, Py_TPFLAGS_LIST_SUBCLASS));
}

/* The smallest table has 8 indices of one byte. */
static bool knows_dicts(void)
{
    PyObject *dict = Py_BuildValue("{OO}", Py_True, Py_None);
    PyDictKeysObject *keys = dict ? ((PyDictObject *)dict)->ma_keys : NULL;
    bool is_known = hp_probe_can_read(keys, sizeof *keys + 8 + sizeof(PyDictKeyEntry)) &&
                    keys->dk_log2_size == 3 && keys->dk_log2_index_bytes == 3 &&
                    ((PyDictObject *)dict)->ma_values == NULL;
    if (is_known) {
        hp_entries entries = hp_dict_entries(dict);
        is_known = entries.count == 1 && entries.keys[0] == Py_True && entries.values[0] == Py_None;
    }
    Py_XDECREF(dict);
    return is_known;
}

static bool knows_modules(PyObject *module)
{
    return ((PyModuleObject *)module)->md_dict == PyModule_GetDict(module);
}

/* The small ones are an array in _PyRuntime. */
static bool find_integers(void)
{
    PyObject *first = PyLong_FromLong(-_PY_NSMALLNEGINTS), *last = PyLong_FromLong(_PY_NSMALLPOSINTS - 1);
    hp_found.small_ints = (uintptr_t)first;
    bool is_known = PyLong_Type.tp_itemsize == sizeof(digit) && hp_is_small_int(last) &&
                    !hp_is_small_int((PyObject *)((PyLongObject *)last + 1));
    Py_XDECREF(first);
    Py_XDECREF(last);
    return is_known;
}

/* ExceptionGroup is made as Python code makes a class, and this is the way to it that no program can alter. */
static bool find_class_traverse(void)
{
    PyObject *group =
        PyObject_CallFunction(PyExc_BaseExceptionGroup, "s(N)", "", PyObject_CallNoArgs(PyExc_Exception));
    if (group != NULL)
        hp_found.class_traverse = Py_TYPE(group)->tp_traverse;
    Py_XDECREF(group);
    return group != NULL;
}

/* Each test relies on those before it. */
static const char *first_unknown(PyObject *module)
{
    PyInterpreterState *interpreter = PyInterpreterState_Main();
    PyThreadState *thread = PyThreadState_Get();
    return !knows_runtime(interpreter)     ? "interpreters"
           : !knows_thread(thread)         ? "threads"
           : !knows_gil(interpreter)       ? "GIL"
           : !knows_frames(thread)         ? "frames"
           : !knows_collector(interpreter) ? "garbage collector"
           : !knows_dicts()                ? "dicts"
           : !knows_modules(module)        ? "modules"
           : !find_integers()              ? "integers"
           : !find_class_traverse()        ? "classes"
                                           : hp_find_moved_fields(interpreter);
}

int hp_self_test(PyObject *module)
{
    static bool has_passed;
    if (has_passed)
        return 0;
    /* So that no other code runs, and no free list changes. Without a GIL, other threads would notice, and their
     * collections wait for this one anyway. */
    bool collects = !HP_IS_FREE_THREADED && PyGC_Disable();
    const char *unknown = first_unknown(module);
    if (collects)
        PyGC_Enable();
    has_passed = unknown == NULL && !PyErr_Occurred();
    if (!has_passed && !PyErr_Occurred())
        PyErr_Format(PyExc_ImportError,
                     "it does not know how this build of Python %lu.%lu.%lu lays out its %s; "
                     "upgrade hprof, or build it from source with this Python",
                     Py_Version >> 24, Py_Version >> 16 & 255, Py_Version >> 8 & 255, unknown);
    return has_passed ? 0 : -1;
}
