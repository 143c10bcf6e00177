#include "graph.h"

hp_graph hp_borrow_graph(hp_arrays *arrays, PyObject *tuple)
{
    hp_graph none = {0};
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) != 3)
        hp_reject(arrays, "a graph is a tuple of three arrays");
    if (arrays->failed)
        return none;
    hp_array first = hp_borrow(arrays, PyTuple_GetItem(tuple, 0), 4, HP_ANY);
    hp_array target = hp_borrow(arrays, PyTuple_GetItem(tuple, 1), 4, HP_ANY);
    hp_array kind = hp_borrow(arrays, PyTuple_GetItem(tuple, 2), 1, target.length);
    const int32_t *first_edge = first.items;
    int disordered = first.length < 2 || first_edge[0] != 0 || first_edge[first.length - 1] != target.length;
    for (Py_ssize_t node = 1; node < first.length; node++)
        disordered |= first_edge[node] < first_edge[node - 1];
    if (disordered)
        hp_reject(arrays, "first_edge does not divide the edges among the nodes");
    hp_check_range(arrays, target, 0, first.length - 1);
    if (arrays->failed)
        return none;
    return (hp_graph){(int32_t)first.length - 1, (int32_t)target.length, first_edge, target.items, kind.items};
}
