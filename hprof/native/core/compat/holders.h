/* What an interpreter and a thread hold in their own state. */
#pragma once

#include "compat/python.h"

typedef void hp_holding(PyObject *object_or_null, const char *name);

static inline PyObject *hp_modules_of(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030C0000
    return interpreter->imports.modules;
#else
    return interpreter->modules;
#endif
}

/* The dict of interned strings, where there is a way to it. It counts no references. */
static inline PyObject *hp_interned_strings(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030C0000
    return interpreter->cached_objects.interned_strings;
#else
    (void)interpreter;
    return NULL;
#endif
}

static inline void hp_each_interpreter_holding(PyInterpreterState *interpreter, hp_holding *visit)
{
    visit(hp_modules_of(interpreter), "sys.modules");
    visit(interpreter->sysdict, "sys");
    visit(interpreter->builtins, "builtins");
    visit(interpreter->builtins_copy, "original builtins");
    visit(interpreter->dict, "extension state");
    visit(interpreter->audit_hooks, "audit hooks");
    visit(interpreter->before_forkers, "fork handlers");
    visit(interpreter->after_forkers_parent, "fork handlers");
    visit(interpreter->after_forkers_child, "fork handlers");
    visit(interpreter->gc.garbage, "gc.garbage");
    visit(interpreter->gc.callbacks, "gc.callbacks");
    visit(interpreter->warnings.filters, "warning filters");
    visit(interpreter->warnings.once_registry, "warnings shown once");
#if PY_VERSION_HEX >= 0x030C0000
    visit(interpreter->imports.modules_by_index, "extension modules");
    visit(interpreter->sysdict_copy, "original sys");
    for (int tool = 0; tool < PY_MONITORING_TOOL_IDS; tool++)
        for (int event = 0; event < _PY_MONITORING_EVENTS; event++)
            visit(interpreter->monitoring_callables[tool][event], "sys.monitoring callbacks");
#else
    visit(interpreter->modules_by_index, "extension modules");
#endif
#if PY_VERSION_HEX >= 0x030D0000
    visit(interpreter->codecs.search_path, "codec search functions");
    visit(interpreter->codecs.search_cache, "codec cache");
    visit(interpreter->codecs.error_registry, "codec error handlers");
#else
    visit(interpreter->codec_search_path, "codec search functions");
    visit(interpreter->codec_search_cache, "codec cache");
    visit(interpreter->codec_error_registry, "codec error handlers");
#endif
}

/* A subinterpreter has its own dicts for the static types, which no type object leads to. */
static inline void hp_each_static_type_holding(PyInterpreterState *interpreter, hp_holding *visit)
{
#if PY_VERSION_HEX >= 0x030C0000
#if PY_VERSION_HEX >= 0x030D0000
    managed_static_type_state *states = interpreter->types.builtins.initialized;
    size_t count = Py_ARRAY_LENGTH(interpreter->types.builtins.initialized);
#else
    static_builtin_state *states = interpreter->types.builtins;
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

/* Before 3.14 this has no list, only a C array: then the answer is NULL, and `visit` gets its entries. */
static inline PyObject *hp_exit_handlers(PyInterpreterState *interpreter, hp_holding *visit)
{
#if PY_VERSION_HEX >= 0x030E0000
    (void)visit;
    return interpreter->atexit.callbacks;
#else
    for (int i = 0; i < interpreter->atexit.ncallbacks; i++)
        if (interpreter->atexit.callbacks[i] != NULL) {
            visit(interpreter->atexit.callbacks[i]->func, "function");
            visit(interpreter->atexit.callbacks[i]->args, "args");
            visit(interpreter->atexit.callbacks[i]->kwargs, "kwargs");
        }
    return NULL;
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
    visit(((_PyThreadStateImpl *)thread)->asyncio_running_loop, "running loop");
    visit(((_PyThreadStateImpl *)thread)->asyncio_running_task, "running task");
#endif
}
