/* A module that another process can't walk past while there is a file named "closed". */
#include <Python.h>

static pid_t importer;

static int traverse(PyObject *module, visitproc visit, void *context)
{
    while (getpid() != importer && access("closed", F_OK) == 0)
        usleep(1000);
    return 0;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gate", .m_traverse = traverse};

PyMODINIT_FUNC PyInit_gate(void)
{
    importer = getpid();
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
