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

/* It lies inside the code object, so it names both the code and the place in it. */
static inline const _Py_CODEUNIT *hp_running_instruction(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return frame->instr_ptr;
#else
    return frame->prev_instr;
#endif
}

static inline int hp_line_of_instruction(PyCodeObject *code, const _Py_CODEUNIT *instruction)
{
    int line = PyCode_Addr2Line(code, (int)((const char *)instruction - code->co_code_adaptive));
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
