/* Which nodes are reachable from where, and how many references each has. */
#include <stdlib.h>

#include "graph.h"

enum { UNCLAIMED = 255, EXPLORED = 254 };

/* Changes to `to` the mark of `start`, and of all that it reaches through nodes marked as it was. */
static void flood(const hp_graph *graph, uint8_t *reach, int32_t start, uint8_t to, int32_t *stack)
{
    uint8_t from = reach[start];
    int32_t depth = 0;
    reach[start] = to;
    stack[depth++] = start;
    while (depth > 0) {
        int32_t node = stack[--depth];
        for (int32_t edge = graph->first_edge[node]; edge < graph->first_edge[node + 1]; edge++) {
            int32_t target = graph->target[edge];
            if (reach[target] == from && hp_is_strong(graph, edge)) {
                reach[target] = to;
                stack[depth++] = target;
            }
        }
    }
}

/* Marks all that the seeds reach, and leaves set only the fewest seeds that reach the same.
 * A seed that starts a flood was reached by no earlier one, so going back over those finds the ones
 * that no other reaches: one for each cycle or lone node that nothing else leads to. */
static void claim_from(const hp_graph *graph, uint8_t *reach, uint8_t mark, uint8_t *seeds, int32_t *stack)
{
    for (int32_t node = 0; node < graph->nodes; node++) {
        seeds[node] = seeds[node] && reach[node] == UNCLAIMED;
        if (seeds[node])
            flood(graph, reach, node, node == 0 ? mark : EXPLORED, stack);
    }
    for (int32_t node = graph->nodes - 1; node > 0; node--) {
        seeds[node] = seeds[node] && reach[node] == EXPLORED;
        if (seeds[node])
            flood(graph, reach, node, mark, stack);
    }
}

static PyObject *claim(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *reach_object, *seeds_object;
    unsigned char mark;
    if (!PyArg_ParseTuple(args, "OObO", &graph_object, &reach_object, &mark, &seeds_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_graph graph = hp_borrow_graph(&arrays, graph_object);
    uint8_t *reach = hp_borrow_writable(&arrays, reach_object, 1, graph.nodes).items;
    uint8_t *seeds = hp_borrow_writable(&arrays, seeds_object, 1, graph.nodes).items;
    if (mark >= EXPLORED)
        hp_reject(&arrays, "that mark is reserved");
    int32_t *stack = hp_scratch(&arrays, (size_t)graph.nodes);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        claim_from(&graph, reach, mark, seeds, stack);
        Py_END_ALLOW_THREADS
    }
    free(stack);
    return hp_finish(&arrays, 0);
}

static PyObject *in_degree(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *out_object;
    if (!PyArg_ParseTuple(args, "OO", &graph_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_graph graph = hp_borrow_graph(&arrays, graph_object);
    uint32_t *out = hp_borrow_writable(&arrays, out_object, 4, graph.nodes).items;
    if (!arrays.failed) {
        for (int32_t edge = graph.first_edge[1]; edge < graph.edges; edge++) /* roots hold no count */
            out[graph.target[edge]] += hp_is_strong(&graph, edge) && !(graph.kind[edge] & HP_EDGE_BORROWED);
    }
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_reach_methods[] = {
    {"claim", claim, METH_VARARGS, NULL},
    {"in_degree", in_degree, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
