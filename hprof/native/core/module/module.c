/* hprof.native._core. Its state belongs to the process, so only the main interpreter may load it. */
#include "module/methods.h"

#include "code/events.h"
#include "compat/control_lock.h"
#include "compat/self_test.h"
#include "guard/methods.h"
#include "interpose/process.h"
#include "recorder/recorder.h"
#include "sampler/methods.h"
#include "service/methods.h"
#include "snapshot/methods.h"
#include "spaces/spaces.h"
#include "stacks/methods.h"

/* Fork handlers that are registered here run in this order in a child. */
static int (*const parts[])(PyObject *) = {
    hp_base_add_to, hp_files_add_to,    hp_sampler_add_to, hp_recorder_add_to, hp_stacks_add_to,
    hp_code_add_to, hp_snapshot_add_to, hp_spaces_add_to,  hp_guard_add_to,    hp_service_add_to,
    hp_process_add_to,
};

/* The parts keep objects for good, which are those of the interpreter that first loaded them. */
static enum { UNUSED, IN_USE, FINALIZED } life;

static void note_finalization(void)
{
    life = FINALIZED;
}

static int add_parts(PyObject *module)
{
    if (life == FINALIZED) {
        PyErr_SetString(PyExc_ImportError, "it can't be used again after Py_Finalize");
        return -1;
    }
    if (PyInterpreterState_Get() != PyInterpreterState_Main()) {
        PyErr_SetString(PyExc_ImportError, "hprof starts in the main interpreter, and sees the others from there");
        return -1;
    }
    if (hp_self_test(module) < 0)
        return -1;
    if (life == UNUSED && Py_AtExit(note_finalization) == 0)
        life = IN_USE;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(parts); i++)
        if (parts[i](module) < 0)
            return -1;
    return hp_lock_around_functions(module);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, add_parts},
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hprof.native._core", .m_slots = slots};

PyMODINIT_FUNC PyInit__core(void)
{
    return PyModuleDef_Init(&definition);
}
