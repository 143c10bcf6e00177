#include "compat/new_code.h"

static hp_new_code_listener *code_appeared;

#if PY_VERSION_HEX >= 0x030C0000

static int on_code_event(PyCodeEvent event, PyCodeObject *code)
{
    if (event == PY_CODE_EVENT_CREATE)
        code_appeared(code);
    return 0;
}

int hp_watch_new_code(hp_new_code_listener *listener)
{
    code_appeared = listener;
    return PyCode_AddWatcher(on_code_event) < 0 ? -1 : 0;
}

#else /* There are no code watchers, so code is met when it is first run or made into a function. */

static void meet_code(PyObject *object)
{
    if (!PyCode_Check(object) || !code_appeared((PyCodeObject *)object))
        return;
    PyObject *constants = ((PyCodeObject *)object)->co_consts;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); i++)
        meet_code(PyTuple_GET_ITEM(constants, i));
}

static int on_audit_event(const char *event, PyObject *arguments, void *Py_UNUSED(context))
{
    if ((strcmp(event, "exec") == 0 || strcmp(event, "function.__new__") == 0) && PyTuple_GET_SIZE(arguments) > 0)
        meet_code(PyTuple_GET_ITEM(arguments, 0));
    return 0;
}

int hp_watch_new_code(hp_new_code_listener *listener)
{
    code_appeared = listener;
    return PySys_AddAuditHook(on_audit_event, NULL);
}

#endif
