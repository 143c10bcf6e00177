/* hprof.native._graph: portable kernels for reading and analysing dumps. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hprof.native._graph"};

PyMODINIT_FUNC PyInit__graph(void)
{
    return PyModuleDef_Init(&definition);
}
