/* Most of a heap is twigs: nodes that have one way in, and that lead only to other twigs. The source of that edge is
 * a twig's dominator and the last step of its path, so the searches for those need only visit the rest. */
#include "twigs.h"

#include <string.h>

enum { SEVERAL = 2 };

static void count_ways_in(const hp_graph *graph, hp_array entries, uint8_t *ways)
{
    memset(ways, 0, (size_t)graph->nodes);
    for (Py_ssize_t i = 0; i < entries.length; i++)
        ways[((const int32_t *)entries.items)[i]] = SEVERAL;
    ways[0] = SEVERAL;
    const int32_t *target = graph->target;
    const uint8_t *kind = graph->kind;
    for (int32_t edge = 0, edges = graph->edges; edge < edges; edge++) {
        uint8_t *count = &ways[target[edge]];
        if (*count < SEVERAL)
            *count += (kind[edge] & HP_EDGE_MASK) != HP_EDGE_WEAK;
    }
}

/* Backwards, since a node mostly comes before its twigs. One that leads to an earlier node is taken for no twig. */
static void mark(const hp_graph graph, const uint8_t *reach, uint8_t *marks)
{
    for (int32_t node = graph.nodes - 1; node >= 0; node--) {
        bool is_twig = marks[node] < SEVERAL;
        for (int32_t edge = graph.first_edge[node + 1] - 1; is_twig && edge >= graph.first_edge[node]; edge--)
            is_twig = graph.target[edge] > node && marks[graph.target[edge]] == HP_TWIG;
        marks[node] = is_twig ? HP_TWIG : reach[node];
    }
}

void hp_hang_twigs(const hp_graph graph, const uint8_t *reach, bool as_edges, int32_t *out)
{
    if (memchr(reach, HP_TWIG, (size_t)graph.nodes) == NULL)
        return;
    for (int32_t node = 0, edge = 0; node < graph.nodes; node++)
        for (int32_t stop = graph.first_edge[node + 1]; edge < stop; edge++)
            if (reach[graph.target[edge]] == HP_TWIG && hp_is_strong(&graph, edge))
                out[graph.target[edge]] = as_edges ? edge : node;
}

static PyObject *mark_twigs(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *reach_object, *entries_object, *out_object;
    if (!PyArg_ParseTuple(args, "OOOO", &graph_object, &reach_object, &entries_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_graph graph = hp_borrow_graph(&arrays, graph_object);
    const uint8_t *reach = hp_borrow(&arrays, reach_object, 1, graph.nodes).items;
    hp_array entries = hp_borrow(&arrays, entries_object, 4, HP_ANY);
    hp_check_range(&arrays, entries, 1, graph.nodes);
    uint8_t *out = hp_borrow_writable(&arrays, out_object, 1, graph.nodes).items;
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        count_ways_in(&graph, entries, out);
        mark(graph, reach, out);
        Py_END_ALLOW_THREADS
    }
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_twigs_methods[] = {
    {"mark_twigs", mark_twigs, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
