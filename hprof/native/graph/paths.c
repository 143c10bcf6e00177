/* Shortest paths from the roots, kept as the edge by which each node is first reached. */
#include <stdlib.h>

#include "graph.h"

enum { NO_EDGE = -1, UNSEEN = -2 };

typedef struct {
    hp_graph graph;
    const uint8_t *reach;
    int32_t *parent_edge;
    int32_t *queue; /* every node seen, once */
    int32_t seen;
} search;

static void visit(search *state, int32_t node, int32_t edge)
{
    if (state->parent_edge[node] == UNSEEN) {
        state->parent_edge[node] = edge;
        state->queue[state->seen++] = node;
    }
}

static void spread(search *state, const uint8_t *avoid)
{
    const hp_graph *graph = &state->graph;
    for (int32_t next = 0; next < state->seen && state->seen < graph->nodes; next++) {
        int32_t node = state->queue[next];
        for (int32_t edge = graph->first_edge[node]; edge < graph->first_edge[node + 1]; edge++) {
            if (hp_retains(graph, state->reach, node, edge) && !(avoid && avoid[edge]))
                visit(state, graph->target[edge], edge);
        }
    }
}

static PyObject *shortest_paths(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *reach_object, *entries_object, *avoid_object, *out_object;
    if (!PyArg_ParseTuple(args, "OOOOO", &graph_object, &reach_object, &entries_object, &avoid_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    search state = {.graph = hp_borrow_graph(&arrays, graph_object)};
    int32_t nodes = state.graph.nodes;
    state.reach = hp_borrow(&arrays, reach_object, 1, nodes).items;
    state.parent_edge = hp_borrow_writable(&arrays, out_object, 4, nodes).items;
    hp_array entries = hp_borrow(&arrays, entries_object, 4, HP_ANY);
    hp_check_range(&arrays, entries, 1, nodes);
    const uint8_t *avoid = NULL;
    if (avoid_object != Py_None)
        avoid = hp_borrow(&arrays, avoid_object, 1, state.graph.edges).items;
    state.queue = hp_scratch(&arrays, (size_t)nodes);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        for (int32_t node = 0; node < nodes; node++)
            state.parent_edge[node] = UNSEEN;
        visit(&state, 0, NO_EDGE);
        for (Py_ssize_t i = 0; i < entries.length; i++)
            visit(&state, ((const int32_t *)entries.items)[i], NO_EDGE);
        if (avoid)
            spread(&state, avoid);
        spread(&state, NULL);
        Py_END_ALLOW_THREADS
    }
    free(state.queue);
    return hp_finish(&arrays, 0);
}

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

static PyObject *climb(PyObject *Py_UNUSED(module), PyObject *args)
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

PyMethodDef hp_paths_methods[] = {
    {"shortest_paths", shortest_paths, METH_VARARGS, NULL},
    {"climb", climb, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
