/* What an interpreter and a thread hold in their own state. */
#pragma once

#include "compat/layout.h"

typedef void hp_holding(PyObject *object_or_null, const char *name);

static inline PyObject *hp_modules_of(PyInterpreterState *interpreter)
{
    return HP_FIELD(interpreter, HP_IMPORTS, HP_IMPORTS_ANCHOR);
}

static inline PyObject *hp_extension_modules_of(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030C0000
    return HP_FIELD(interpreter, HP_IMPORTS, imports.modules_by_index);
#else
    return HP_FIELD(interpreter, HP_IMPORTS, modules_by_index);
#endif
}

typedef struct {
    PyObject *search_path, *search_cache, *error_registry;
} hp_codecs;

static inline hp_codecs hp_codecs_of(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030D0000
    const struct codecs_state *state = &HP_FIELD(interpreter, HP_CODECS, codecs);
    return (hp_codecs){state->search_path, state->search_cache, state->error_registry};
#else
    return (hp_codecs){HP_FIELD(interpreter, HP_CODECS, codec_search_path),
                       HP_FIELD(interpreter, HP_CODECS, codec_search_cache),
                       HP_FIELD(interpreter, HP_CODECS, codec_error_registry)};
#endif
}

/* The dict of interned strings, where there is a way to it. It counts no references. */
static inline PyObject *hp_interned_strings(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030C0000
    return HP_FIELD(interpreter, HP_CACHES, cached_objects.interned_strings);
#else
    (void)interpreter;
    return NULL;
#endif
}

static inline void hp_each_interpreter_holding(PyInterpreterState *interpreter, hp_holding *visit)
{
    visit(hp_modules_of(interpreter), "sys.modules");
    visit(HP_FIELD(interpreter, HP_IMPORTS, sysdict), "sys");
    visit(HP_FIELD(interpreter, HP_IMPORTS, builtins), "builtins");
    visit(HP_FIELD(interpreter, HP_DICTS, builtins_copy), "original builtins");
    visit(HP_FIELD(interpreter, HP_DICTS, dict), "extension state");
    visit(HP_FIELD(interpreter, HP_FREE_LISTS, audit_hooks), "audit hooks");
    visit(HP_FIELD(interpreter, HP_HANDLERS, before_forkers), "fork handlers");
    visit(HP_FIELD(interpreter, HP_HANDLERS, after_forkers_parent), "fork handlers");
    visit(HP_FIELD(interpreter, HP_HANDLERS, after_forkers_child), "fork handlers");
    visit(interpreter->gc.garbage, "gc.garbage");
    visit(interpreter->gc.callbacks, "gc.callbacks");
    visit(HP_FIELD(interpreter, HP_HANDLERS, warnings.filters), "warning filters");
    visit(HP_FIELD(interpreter, HP_HANDLERS, warnings.once_registry), "warnings shown once");
    visit(hp_extension_modules_of(interpreter), "extension modules");
#if PY_VERSION_HEX >= 0x030C0000
    visit(HP_FIELD(interpreter, HP_DICTS, sysdict_copy), "original sys");
    for (int tool = 0; tool < PY_MONITORING_TOOL_IDS; tool++)
        for (int event = 0; event < _PY_MONITORING_EVENTS; event++)
            visit(HP_FIELD(interpreter, HP_CACHES, monitoring_callables)[tool][event], "sys.monitoring callbacks");
#endif
    hp_codecs codecs = hp_codecs_of(interpreter);
    visit(codecs.search_path, "codec search functions");
    visit(codecs.search_cache, "codec cache");
    visit(codecs.error_registry, "codec error handlers");
}

/* A subinterpreter has its own dicts for the static types, which no type object leads to. */
static inline void hp_each_static_type_holding(PyInterpreterState *interpreter, hp_holding *visit)
{
#if PY_VERSION_HEX >= 0x030C0000
#if PY_VERSION_HEX >= 0x030D0000
    managed_static_type_state *states = HP_FIELD(interpreter, HP_TYPES, types.builtins.initialized);
    size_t count = Py_ARRAY_LENGTH(interpreter->types.builtins.initialized);
#else
    static_builtin_state *states = HP_FIELD(interpreter, HP_TYPES, types.builtins);
    size_t count = Py_ARRAY_LENGTH(interpreter->types.builtins);
#endif
    for (size_t i = 0; i < count && interpreter != PyInterpreterState_Main(); i++) {
        visit(states[i].tp_dict, "static types");
        visit(states[i].tp_subclasses, "static types");
    }
#else
    (void)interpreter, (void)visit;
#endif
}

/* An address that stands for them in a dump, and that no object has. */
static inline const void *hp_exit_handlers_address(PyInterpreterState *interpreter)
{
    return &HP_FIELD(interpreter, HP_HANDLERS, atexit);
}

/* Before 3.14 this has no list, only a C array: then the answer is NULL, and `visit` gets its entries. */
static inline PyObject *hp_exit_handlers(PyInterpreterState *interpreter, hp_holding *visit)
{
    const struct atexit_state *state = &HP_FIELD(interpreter, HP_HANDLERS, atexit);
#if PY_VERSION_HEX >= 0x030E0000
    (void)visit;
    return state->callbacks;
#else
    for (int i = 0; i < state->ncallbacks; i++)
        if (state->callbacks[i] != NULL) {
            visit(state->callbacks[i]->func, "function");
            visit(state->callbacks[i]->args, "args");
            visit(state->callbacks[i]->kwargs, "kwargs");
        }
    return NULL;
#endif
}

/* Without a GIL, a reference that is dropped may be left for the thread that made the object to count down, or
 * for a time when no thread can be reading it. */
static inline void hp_each_dropped_reference(PyThreadState *thread, hp_holding *visit)
{
#ifdef Py_GIL_DISABLED
    const struct _brc_thread_state *merging = &HP_THREAD_FIELD(thread, brc);
    const _PyObjectStackChunk *queues[] = {merging->objects_to_merge.head, merging->local_objects_to_merge.head};
    for (size_t queue = 0; queue < Py_ARRAY_LENGTH(queues); queue++)
        for (const _PyObjectStackChunk *chunk = queues[queue]; chunk != NULL; chunk = chunk->prev)
            for (Py_ssize_t i = 0; i < Py_MIN(chunk->n, _Py_OBJECT_STACK_CHUNK_SIZE); i++)
                visit(chunk->objs[i], "waiting to be freed");

    /* No header has this struct. The lowest bit of an item tells an object from a plain block. */
    const struct delayed_frees {
        struct llist_node node;
        size_t first, end;
        struct {
            uintptr_t item, due;
        } each[254];
    } *chunk;
    const struct llist_node *head = &HP_THREAD_FIELD(thread, mem_free_queue);
    for (chunk = (void *)head->next; chunk != NULL && &chunk->node != head; chunk = (void *)chunk->node.next)
        for (size_t i = chunk->first; i < chunk->end && chunk->end <= Py_ARRAY_LENGTH(chunk->each); i++)
            if (chunk->each[i].item & 1)
                visit((PyObject *)(chunk->each[i].item - 1), "waiting to be freed");
#else
    (void)thread, (void)visit;
#endif
}

static inline void hp_each_thread_holding(PyThreadState *thread, hp_holding *visit)
{
    visit(thread->dict, "thread-local state");
    visit(thread->context, "context");
    visit(thread->exc_state.exc_value, "handled exception");
    visit(thread->async_exc, "pending exception");
    visit(thread->c_profileobj, "profile function");
    visit(thread->c_traceobj, "trace function");
    visit(thread->async_gen_firstiter, "firstiter hook");
    visit(thread->async_gen_finalizer, "finalizer hook");
#if PY_VERSION_HEX >= 0x030C0000
    visit(thread->current_exception, "raised exception");
#else
    visit(thread->curexc_value, "raised exception");
    visit(thread->curexc_traceback, "traceback");
#endif
#if PY_VERSION_HEX >= 0x030D0000
    visit(thread->threading_local_key, "thread-local key");
    visit(thread->threading_local_sentinel, "thread-local sentinel");
#endif
#if PY_VERSION_HEX >= 0x030E0000
    visit(HP_THREAD_FIELD(thread, asyncio_running_loop), "running loop");
    visit(HP_THREAD_FIELD(thread, asyncio_running_task), "running task");
#endif
    hp_each_dropped_reference(thread, visit);
}
