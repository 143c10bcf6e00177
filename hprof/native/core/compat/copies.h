/* Reads copies of a running thread's state and frames. No pointer in a copy is followed here. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

#define HP_FRAME_COPY_BYTES offsetof(_PyInterpreterFrame, localsplus)
/* As much of a thread's state as is needed. Patch releases add to its end. */
#define HP_THREAD_COPY_BYTES (offsetof(PyThreadState, native_thread_id) + sizeof(unsigned long))

typedef struct {
    const PyThreadState *next;
    const PyInterpreterState *interpreter;
    unsigned long thread_id, native_thread_id;
    const void *frame_slot; /* the address of the word that names the innermost frame, or NULL */
    bool holds_gil;
} hp_thread_copy;

/* `bytes` are the first HP_THREAD_COPY_BYTES of `original`, aligned as a pointer is. */
static inline hp_thread_copy hp_thread_copy_from(const char *bytes, const PyThreadState *original)
{
#define COPIED(field) (*(const __typeof__(original->field) *)(bytes + offsetof(PyThreadState, field)))
    return (hp_thread_copy){
        .next = COPIED(next),
        .interpreter = COPIED(interp),
        .thread_id = COPIED(thread_id),
        .native_thread_id = COPIED(native_thread_id),
#if PY_VERSION_HEX >= 0x030D0000
        .frame_slot = &original->current_frame,
#else
        .frame_slot = COPIED(cframe) ? &COPIED(cframe)->current_frame : NULL,
#endif
#if PY_VERSION_HEX >= 0x030C0000
        .holds_gil = COPIED(_status).active,
#else
        .holds_gil = *(volatile uintptr_t *)&_PyRuntime.gilstate.tstate_current._value == (uintptr_t)original,
#endif
    };
#undef COPIED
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

/* Which of a code object's copies of its bytecode the frame runs. 0 is the one inside that object. */
static inline int hp_bytecode_number_of_copy(const _PyInterpreterFrame *frame)
{
#ifdef Py_GIL_DISABLED
    return frame->tlbc_index;
#else
    (void)frame;
    return 0;
#endif
}

/* The address of the word that says where another one begins. */
static inline const void *hp_bytecode_slot(const PyCodeObject *copy, int number)
{
#ifdef Py_GIL_DISABLED
    return (const void *)((uintptr_t)copy->co_tlbc + offsetof(_PyCodeArray, entries) + (uintptr_t)number * sizeof(char *));
#else
    (void)copy, (void)number;
    return NULL;
#endif
}

/* Where the characters of a compact string begin. */
static inline size_t hp_string_header_bytes(const PyASCIIObject *copy)
{
    return copy->state.ascii ? sizeof(PyASCIIObject) : sizeof(PyCompactUnicodeObject);
}
