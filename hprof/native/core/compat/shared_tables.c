#include "compat/shared_tables.h"

#ifdef Py_GIL_DISABLED
#include <internal/pycore_critical_section.h>
#include <opcode.h>

#include "compat/frame_slots.h"
#include "compat/objects.h"
#include "compat/probe.h"

/* A lock may also be in no object. */
static PyObject *locked_object(PyThreadState *thread)
{
    if (!_PyCriticalSection_IsActive(thread->critical_section))
        return NULL;
    const PyCriticalSection *section = (void *)(thread->critical_section & ~(uintptr_t)_Py_CRITICAL_SECTION_MASK);
    return (PyObject *)((uintptr_t)section->_cs_mutex - offsetof(PyObject, ob_mutex));
}

/* This instruction locks its list without a critical section. The list lies below the item on the value stack. */
static PyObject *list_being_appended_to(_PyInterpreterFrame *frame)
{
    if (frame == NULL || hp_is_entry_frame(frame) || frame->instr_ptr->op.code != CALL_LIST_APPEND)
        return NULL;
    PyCodeObject *code = (PyCodeObject *)hp_frame_code_slot(frame).object;
    int depth = hp_stack_depth_at(code, hp_running_instruction(frame, code));
    return depth >= 3 ? hp_read_slot(&frame->localsplus[code->co_nlocalsplus + depth - 2]).object : NULL;
}

HP_READS_ANY_MEMORY
static hp_full_container read_container(PyObject *object)
{
    bool is_dict = hp_probe_is_a(object, Py_TPFLAGS_DICT_SUBCLASS);
    if ((!is_dict && !hp_probe_is_a(object, Py_TPFLAGS_LIST_SUBCLASS)) || !PyMutex_IsLocked(&object->ob_mutex) ||
        !_PyObject_GC_IS_SHARED(object))
        return (hp_full_container){0};
    const PyDictObject *dict = (PyDictObject *)object;
    const PyListObject *list = (PyListObject *)object;
    if (is_dict)
        return (hp_full_container){dict->ma_keys->dk_usable == 0 ? dict->ma_keys : NULL, (size_t)dict->ma_used, true};
    return (hp_full_container){Py_SIZE(list) == list->allocated ? (void *)hp_list_buffer(list).start : NULL,
                               (size_t)Py_SIZE(list), false};
}

hp_full_container hp_full_shared_container(PyThreadState *thread)
{
    int saved_errno = errno;
    PyObject *list = list_being_appended_to(hp_innermost_frame(thread));
    hp_full_container found = read_container(list ? list : locked_object(thread));
    errno = saved_errno;
    return found;
}
#else
hp_full_container hp_full_shared_container(PyThreadState *Py_UNUSED(thread))
{
    return (hp_full_container){0};
}
#endif
