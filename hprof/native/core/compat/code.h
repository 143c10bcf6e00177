/* Learning of new code objects. For the main interpreter, with the GIL. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

/* Defined by whoever includes this. It may be given the same code again; false says that it had been. */
static bool hp_code_appeared(PyCodeObject *code);

#if PY_VERSION_HEX >= 0x030C0000

static int hp_on_code_event(PyCodeEvent event, PyCodeObject *code)
{
    if (event == PY_CODE_EVENT_CREATE)
        hp_code_appeared(code);
    return 0;
}

/* For good. -1 with an exception set on failure. */
static inline int hp_watch_new_code(void)
{
    return PyCode_AddWatcher(hp_on_code_event) < 0 ? -1 : 0;
}

#else /* There are no code watchers, so code is met when it is first run or made into a function. */

static void hp_meet_code(PyObject *object)
{
    if (!PyCode_Check(object) || !hp_code_appeared((PyCodeObject *)object))
        return;
    PyObject *constants = ((PyCodeObject *)object)->co_consts;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); i++)
        hp_meet_code(PyTuple_GET_ITEM(constants, i));
}

static int hp_on_audit_event(const char *event, PyObject *arguments, void *Py_UNUSED(context))
{
    if ((strcmp(event, "exec") == 0 || strcmp(event, "function.__new__") == 0) && PyTuple_GET_SIZE(arguments) > 0)
        hp_meet_code(PyTuple_GET_ITEM(arguments, 0));
    return 0;
}

static inline int hp_watch_new_code(void)
{
    return PySys_AddAuditHook(hp_on_audit_event, NULL);
}

#endif
