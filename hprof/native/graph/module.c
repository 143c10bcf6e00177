/* hprof.native._graph: portable kernels for reading and analysing dumps. _graph.pyi describes each. */
#include "arrays.h"

extern PyMethodDef hp_varint_methods[], hp_decode_methods[], hp_index_methods[], hp_addresses_methods[],
    hp_reach_methods[], hp_twigs_methods[], hp_components_methods[], hp_dominators_methods[], hp_tree_methods[],
    hp_cheapest_methods[], hp_groups_methods[], hp_branching_methods[], hp_path_edges_methods[], hp_tally_methods[],
    hp_crossings_methods[];

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "hprof.native._graph"};

PyMODINIT_FUNC PyInit__graph(void)
{
    PyMethodDef *parts[] = {
        hp_varint_methods, hp_decode_methods, hp_index_methods, hp_addresses_methods, hp_reach_methods,
        hp_twigs_methods, hp_components_methods, hp_dominators_methods, hp_tree_methods, hp_cheapest_methods,
        hp_groups_methods, hp_branching_methods, hp_path_edges_methods, hp_tally_methods, hp_crossings_methods,
    };
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module != NULL) /* the kernels keep no state but in their arguments */
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    for (size_t i = 0; module != NULL && i < sizeof parts / sizeof *parts; i++) {
        if (PyModule_AddFunctions(module, parts[i]) < 0)
            Py_CLEAR(module);
    }
    return module;
}
