/* The object graph as the kernels see it. Node 0 is the root. */
#pragma once

#include "arrays.h"

enum { HP_EDGE_MASK = 15, HP_EDGE_WEAK = 11, HP_EDGE_BORROWED = 32 }; /* of docs/internals/dump-format.md */

typedef struct {
    int32_t nodes, edges;
    const int32_t *first_edge; /* nodes + 1 of them, ascending from 0 to `edges` */
    const int32_t *target;     /* each is a node */
    const uint8_t *kind;
} hp_graph;

/* Borrows the tuple (first_edge, edge_target, edge_kind), and rejects the call unless the above holds. */
hp_graph hp_borrow_graph(hp_arrays *arrays, PyObject *tuple);

static inline bool hp_is_strong(const hp_graph *graph, int32_t edge)
{
    return (graph->kind[edge] & HP_EDGE_MASK) != HP_EDGE_WEAK;
}

/* Whether an edge of `node` counts for dominators and paths. Garbage that refers to a live object does not
 * keep it alive, so an edge counts only between nodes of the same `reach`. */
static inline bool hp_retains(const hp_graph *graph, const uint8_t *reach, int32_t node, int32_t edge)
{
    return hp_is_strong(graph, edge) && reach[graph->target[edge]] == reach[node];
}
