/* Lists the edges of one node's path, given the edge by which each node is reached. */
#include "arrays.h"

/* The node that owns `edge`. Gallops out from `near`, since a long chain's nodes are mostly neighbours. */
static Py_ssize_t edge_source(const int32_t *first_edge, Py_ssize_t nodes, int32_t edge, Py_ssize_t near)
{
    Py_ssize_t low = near, high = near + 1;
    for (Py_ssize_t step = 1; low > 0 && first_edge[low] > edge; step *= 2)
        low = low > step ? low - step : 0;
    for (Py_ssize_t step = 1; high < nodes && first_edge[high] <= edge; step *= 2)
        high = nodes - high > step ? high + step : nodes;
    while (high - low > 1) {
        Py_ssize_t middle = low + (high - low) / 2;
        if (first_edge[middle] <= edge)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static PyObject *path_edges(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *first_object, *parent_object, *out_object;
    Py_ssize_t node, length = 0;
    if (!PyArg_ParseTuple(args, "OOnO", &first_object, &parent_object, &node, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_array parents = hp_borrow(&arrays, parent_object, 4, HP_ANY);
    const int32_t *parent_edge = parents.items;
    const int32_t *first_edge = hp_borrow(&arrays, first_object, 4, parents.length + 1).items;
    hp_array out = hp_borrow_writable(&arrays, out_object, 4, HP_ANY);
    if (node < 0 || node >= parents.length)
        hp_reject(&arrays, "there is no such node");
    for (; !arrays.failed && parent_edge[node] >= 0; length++) {
        if (length == parents.length)
            hp_reject(&arrays, "parent_edge has a cycle");
        if (length < out.length)
            ((int32_t *)out.items)[length] = parent_edge[node];
        node = edge_source(first_edge, parents.length, parent_edge[node], node);
    }
    return hp_finish(&arrays, length);
}

PyMethodDef hp_path_edges_methods[] = {
    {"path_edges", path_edges, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
