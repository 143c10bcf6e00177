/* Where a thread is in its Python code, read without the interpreter's help. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

static inline _PyInterpreterFrame *hp_innermost_frame(const PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#else
    return thread->cframe ? thread->cframe->current_frame : NULL;
#endif
}

/* False for the interpreter's own shims, and for a frame that has not reached its first line. */
static inline bool hp_frame_is_shown(_PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030D0000
    if (frame->owner == FRAME_OWNED_BY_CSTACK)
        return false;
#endif
    return !_PyFrame_IsIncomplete(frame);
}

static inline PyCodeObject *hp_running_code(_PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return _PyFrame_GetCode(frame);
#else
    return frame->f_code;
#endif
}

/* It may lie in a thread's own copy of the bytecode. */
static inline const _Py_CODEUNIT *hp_instruction_pointer(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return frame->instr_ptr;
#else
    return frame->prev_instr;
#endif
}

/* It lies inside the code object, so it names both the code and the place in it. */
static inline const _Py_CODEUNIT *hp_running_instruction(_PyInterpreterFrame *frame)
{
#ifdef Py_GIL_DISABLED
    if (frame->owner < FRAME_OWNED_BY_INTERPRETER && frame->tlbc_index != 0) {
        /* Another thread may free the table of copies while this one is detached. Its page stays mapped. */
        PyCodeObject *code = hp_running_code(frame);
        size_t index = ((uintptr_t)frame->instr_ptr - (uintptr_t)_PyFrame_GetBytecode(frame)) / sizeof(_Py_CODEUNIT);
        return _PyCode_CODE(code) + (index < (size_t)Py_SIZE(code) ? index : 0);
    }
#endif
    return hp_instruction_pointer(frame);
}

static inline int hp_line_of_instruction(PyCodeObject *code, const _Py_CODEUNIT *instruction)
{
    int offset = (int)((const char *)instruction - code->co_code_adaptive);
#ifdef Py_GIL_DISABLED /* some releases' PyCode_Addr2Line locks the code object, which needs a thread state */
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(code->co_linetable);
    PyCodeAddressRange range = {-1, 0, -1, {code->co_firstlineno, table, table + Py_SIZE(code->co_linetable)}};
    int line = _PyCode_CheckLineNumber(offset, &range);
#else
    int line = PyCode_Addr2Line(code, offset);
#endif
    return line > 0 ? line : Py_MAX(code->co_firstlineno, 0);
}

/* The caller's own thread state, or NULL. `holds_gil` says that it certainly holds a GIL. */
static inline PyThreadState *hp_own_thread_state(bool holds_gil)
{
#if PY_VERSION_HEX >= 0x030D0000
    (void)holds_gil;
    PyThreadState *attached = PyThreadState_GetUnchecked();
#elif PY_VERSION_HEX >= 0x030C0000
    (void)holds_gil;
    PyThreadState *attached = _PyThreadState_UncheckedGet();
#else
    /* Here the current state is the GIL's holder's, whoever asks. */
    PyThreadState *attached = holds_gil ? (PyThreadState *)_PyRuntime.gilstate.tstate_current._value : NULL;
#endif
    if (attached != NULL)
        return attached;
    /* Finalization frees the states of daemon threads that still run native code. */
    return _PyRuntimeState_GetFinalizing(&_PyRuntime) ? NULL : PyGILState_GetThisThreadState();
}
