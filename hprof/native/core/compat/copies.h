/* Reads copies of a running thread's state and frames. No pointer in a copy is followed here. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

#define HP_FRAME_COPY_BYTES offsetof(_PyInterpreterFrame, localsplus)
/* As much of a thread's state as is needed. Patch releases add to its end. */
#define HP_THREAD_COPY_BYTES (offsetof(PyThreadState, native_thread_id) + sizeof(unsigned long))

/* The address of the word that names the thread's innermost frame, or NULL. */
static inline const void *hp_innermost_frame_slot(const PyThreadState *copy, const PyThreadState *original)
{
#if PY_VERSION_HEX >= 0x030D0000
    (void)copy;
    return &original->current_frame;
#else
    (void)original;
    return copy->cframe ? &copy->cframe->current_frame : NULL;
#endif
}

static inline bool hp_copy_holds_gil(const PyThreadState *copy, const PyThreadState *original)
{
#if PY_VERSION_HEX >= 0x030C0000
    (void)original;
    return copy->_status.active;
#else
    (void)copy;
    return (const PyThreadState *)*(volatile uintptr_t *)&_PyRuntime.gilstate.tstate_current._value == original;
#endif
}

/* NULL for the interpreter's own shims, and for a frame that has just returned. */
static inline const PyCodeObject *hp_code_of_copy(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER ? NULL : (void *)(frame->f_executable.bits & ~(uintptr_t)3);
#elif PY_VERSION_HEX >= 0x030D0000
    return frame->owner == FRAME_OWNED_BY_CSTACK ? NULL : (void *)frame->f_executable;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK ? NULL : frame->f_code;
#else
    return frame->f_code;
#endif
}

/* Where the characters of a compact string begin. */
static inline size_t hp_string_header_bytes(const PyASCIIObject *copy)
{
    return copy->state.ascii ? sizeof(PyASCIIObject) : sizeof(PyCompactUnicodeObject);
}
