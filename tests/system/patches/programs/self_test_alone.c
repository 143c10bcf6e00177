/* A module with only the core's self-test, which is quick to compile against altered headers. */
#include "compat/free_list_fields.c"
#include "compat/free_threading_test.c"
#include "compat/moved_fields.c"
#include "compat/probe.c"
#include "compat/self_test.c"
#include "os/readable.c"

static PyModuleDef_Slot slots[] = {{Py_mod_exec, hp_self_test}, {0}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "self_test_alone", .m_slots = slots};

PyMODINIT_FUNC PyInit_self_test_alone(void)
{
    return PyModuleDef_Init(&definition);
}
