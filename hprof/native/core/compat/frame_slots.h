/* The references that an interpreter frame holds. Everything here only reads. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    PyObject *object; /* NULL if the slot is empty or holds no object */
    bool is_borrowed;
} hp_slot;

static inline hp_slot hp_read_slot(const void *slot)
{
    uintptr_t bits = *(const uintptr_t *)slot;
#if PY_VERSION_HEX >= 0x030E0000
    if ((bits & 3) == 3) /* a tagged integer */
        return (hp_slot){0};
    return (hp_slot){(PyObject *)(bits & ~(uintptr_t)3), bits & 1};
#else
    return (hp_slot){(PyObject *)bits, false};
#endif
}

static inline _PyInterpreterFrame *hp_innermost_frame(PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#else
    return thread->cframe ? thread->cframe->current_frame : NULL;
#endif
}

/* A frame on the C stack that only marks an entry to the interpreter. */
static inline bool hp_is_entry_frame(const _PyInterpreterFrame *frame)
{
    return frame->owner > FRAME_OWNED_BY_FRAME_OBJECT;
}

/* An address in the thread's C stack, at its innermost entry to the interpreter; or NULL. */
static inline const void *hp_innermost_entry(PyThreadState *thread)
{
#if PY_VERSION_HEX >= 0x030C0000
    _PyInterpreterFrame *frame = hp_innermost_frame(thread);
    while (frame != NULL && !hp_is_entry_frame(frame))
        frame = frame->previous;
    return frame;
#else
    return thread->cframe == &thread->root_cframe ? NULL : thread->cframe;
#endif
}

static inline hp_slot hp_frame_code_slot(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return hp_read_slot(&frame->f_executable);
#else
    return hp_read_slot(&frame->f_code);
#endif
}

static inline hp_slot hp_frame_function_slot(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030C0000
    return hp_read_slot(&frame->f_funcobj);
#else
    return hp_read_slot(&frame->f_func);
#endif
}

/* The slots in use, locals included, as last saved; negative if the frame runs and has saved none. */
static inline int hp_saved_slot_count(const _PyInterpreterFrame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->stackpointer ? (int)(frame->stackpointer - frame->localsplus) : -1;
#else
    return frame->stacktop;
#endif
}

/* Whether the count that a thread's innermost frame has saved may be out of date. */
#define HP_SAVED_SLOT_COUNT_LAGS (PY_VERSION_HEX >= 0x030E0000)

/* The index of the code unit that runs. */
static inline int hp_running_instruction(const _PyInterpreterFrame *frame, PyCodeObject *code)
{
#ifdef Py_GIL_DISABLED
    return (int)(frame->instr_ptr - (_Py_CODEUNIT *)code->co_tlbc->entries[frame->tlbc_index]);
#elif PY_VERSION_HEX >= 0x030D0000
    return (int)(frame->instr_ptr - _PyCode_CODE(code));
#else
    return (int)(frame->prev_instr - _PyCode_CODE(code));
#endif
}

/* The items that a frame object or generator has for this code. */
static inline size_t hp_frame_capacity(const PyCodeObject *code)
{
    return (size_t)code->co_nlocalsplus + (size_t)code->co_stacksize;
}

/* Coroutines and asynchronous generators begin as generators do. */
static inline _PyInterpreterFrame *hp_generator_frame(PyObject *generator)
{
    return (_PyInterpreterFrame *)((char *)generator + offsetof(PyGenObject, gi_iframe));
}

static inline PyObject *hp_frame_generator(_PyInterpreterFrame *frame)
{
    return (PyObject *)((char *)frame - offsetof(PyGenObject, gi_iframe));
}

static inline bool hp_generator_has_frame(PyObject *generator)
{
    return ((PyGenObject *)generator)->gi_frame_state != FRAME_CLEARED;
}

/* The values on the stack as the instruction at `index` starts; negative if that can't be told. */
int hp_stack_depth_at(PyCodeObject *code, int index);
