/* Which nodes are reachable from where, and how many references each has. */
#include <stdlib.h>
#include <string.h>

#include "graph.h"

enum { UNCLAIMED = 255, EXPLORED = 254 };

/* Changes the mark `from` to `to` in all that `start` reaches through such nodes. The edges of those after `last`
 * are left to the caller. */
static inline void spread(const hp_graph graph, uint8_t *reach, int32_t start, int32_t last, uint8_t from, uint8_t to,
                          int32_t *stack)
{
    for (int32_t node = start, depth = 0; depth >= 0; node = --depth >= 0 ? stack[depth] : 0) {
        for (int32_t edge = graph.first_edge[node], stop = graph.first_edge[node + 1]; edge < stop; edge++) {
            int32_t target = graph.target[edge];
            if (reach[target] == from && hp_is_strong(&graph, edge)) {
                reach[target] = to;
                if (target <= last)
                    stack[depth++] = target;
            }
        }
    }
}

/* Changes to `to` the mark of `start`, and of all that it reaches through nodes marked as it was. */
static void flood(const hp_graph *graph, uint8_t *reach, int32_t start, uint8_t to, int32_t *stack)
{
    uint8_t from = reach[start];
    reach[start] = to;
    spread(*graph, reach, start, graph->nodes, from, to, stack);
}

/* Node 0 reaches nearly all, and most nodes come after one that leads to them. So they are taken in their order. */
static void flood_from_root(const hp_graph graph, uint8_t *reach, uint8_t mark, int32_t *stack)
{
    reach[0] = EXPLORED;
    for (int32_t node = 0; node < graph.nodes; node++)
        if (reach[node] == EXPLORED)
            spread(graph, reach, node, node, UNCLAIMED, EXPLORED, stack);
    for (int32_t node = 0; node < graph.nodes; node++)
        reach[node] = reach[node] == EXPLORED ? mark : reach[node];
}

/* Marks all that the seeds reach, and leaves set only the fewest seeds that reach the same.
 * A seed that starts a flood was reached by no earlier one, so going back over those finds the ones
 * that no other reaches: one for each cycle or lone node that nothing else leads to. */
static void claim_from(const hp_graph *graph, uint8_t *reach, uint8_t mark, uint8_t *seeds, int32_t *stack)
{
    if (seeds[0] && (seeds[0] = reach[0] == UNCLAIMED))
        flood_from_root(*graph, reach, mark, stack);
    int32_t first = graph->nodes, last = 0;
    for (uint8_t *seed = seeds; (seed = memchr(seed + 1, true, (size_t)(seeds + graph->nodes - seed - 1)));) {
        int32_t node = (int32_t)(seed - seeds);
        if ((*seed = reach[node] == UNCLAIMED)) {
            flood(graph, reach, node, EXPLORED, stack);
            first = Py_MIN(first, node), last = node;
        }
    }
    for (int32_t node = last; node >= first; node--)
        if (seeds[node] && (seeds[node] = reach[node] == EXPLORED))
            flood(graph, reach, node, mark, stack);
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

static void count_off(const hp_graph graph, const uint8_t *sources, hp_array counts)
{
    for (const uint8_t *at = sources; (at = memchr(at + 1, true, (size_t)(sources + graph.nodes - at - 1)));) {
        for (int32_t edge = graph.first_edge[at - sources]; edge < graph.first_edge[at - sources + 1]; edge++) {
            uint64_t count = hp_item(counts, graph.target[edge]);
            if (count > 0 && hp_is_strong(&graph, edge) && !(graph.kind[edge] & HP_EDGE_BORROWED))
                hp_set_item(counts, graph.target[edge], count - 1);
        }
    }
}

static PyObject *explain_counts(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *sources_object, *counts_object;
    if (!PyArg_ParseTuple(args, "OOO", &graph_object, &sources_object, &counts_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_graph graph = hp_borrow_graph(&arrays, graph_object);
    const uint8_t *sources = hp_borrow(&arrays, sources_object, 1, graph.nodes).items;
    hp_array counts = hp_borrow_writable(&arrays, counts_object, HP_ANY, graph.nodes);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        count_off(graph, sources, counts); /* never from node 0: roots hold no count */
        Py_END_ALLOW_THREADS
    }
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_reach_methods[] = {
    {"claim", claim, METH_VARARGS, NULL},
    {"explain_counts", explain_counts, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
