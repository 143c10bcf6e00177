/* The cheapest path from the roots to each node, where an edge costs 0 to 255: Dial's algorithm. */
#include <errno.h>
#include <stdlib.h>

#include "twigs.h"

enum { NO_EDGE = -1, UNSEEN = 0, OFFERED, SETTLED, PRICES = 256, AHEAD = 12 };

typedef struct {
    int32_t *nodes;
    size_t length, capacity;
} bucket;

/* Every price on offer is less than 256 above the current one, so prices are kept modulo 256. */
typedef struct {
    hp_graph graph;
    const uint8_t *reach, *cost;
    int32_t *parent_edge;
    uint8_t *state, *price;
    bucket buckets[PRICES];
    size_t waiting;
    uint8_t now;
    bool out_of_memory;
} search;

static void offer(search *at, int32_t node, int32_t edge, uint8_t cost)
{
    if (at->state[node] == SETTLED || (at->state[node] == OFFERED && (uint8_t)(at->price[node] - at->now) <= cost))
        return;
    bucket *into = &at->buckets[(uint8_t)(at->now + cost)];
    if (into->length == into->capacity) {
        size_t capacity = into->capacity ? 2 * into->capacity : 64;
        int32_t *nodes = realloc(into->nodes, capacity * sizeof *nodes);
        if (nodes == NULL) {
            at->out_of_memory = true;
            return;
        }
        into->nodes = nodes;
        into->capacity = capacity;
    }
    into->nodes[into->length++] = node;
    at->waiting++;
    at->state[node] = OFFERED;
    at->price[node] = (uint8_t)(at->now + cost);
    at->parent_edge[node] = edge;
}

/* The nodes of one price are spread over all the arrays. */
static inline void look_ahead(const search *at, int32_t soon, int32_t later)
{
    int32_t edge = at->graph.first_edge[soon];
    HP_PREFETCH(&at->graph.first_edge[later]);
    HP_PREFETCH(&at->state[soon]);
    HP_PREFETCH(&at->reach[soon]);
    HP_PREFETCH(&at->graph.target[edge]);
    HP_PREFETCH(&at->graph.kind[edge]);
    HP_PREFETCH(&at->cost[edge]);
}

static void settle_all(search *at)
{
    const hp_graph *graph = &at->graph;
    for (; at->waiting > 0 && !at->out_of_memory; at->now++) {
        bucket *current = &at->buckets[at->now];
        for (size_t i = 0; i < current->length; i++) { /* a free edge lengthens the bucket meanwhile */
            int32_t node = current->nodes[i];
            if (i + 2 * AHEAD < current->length)
                look_ahead(at, current->nodes[i + AHEAD], current->nodes[i + 2 * AHEAD]);
            if (at->state[node] == SETTLED)
                continue;
            at->state[node] = SETTLED;
            for (int32_t edge = graph->first_edge[node]; edge < graph->first_edge[node + 1]; edge++) {
                if (hp_retains(graph, at->reach, node, edge))
                    offer(at, graph->target[edge], edge, at->cost[edge]);
            }
        }
        at->waiting -= current->length;
        current->length = 0;
        if (current->capacity > 4096) {
            free(current->nodes);
            *current = (bucket){0};
        }
    }
}

static PyObject *cheapest_paths(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *reach_object, *entries_object, *cost_object, *out_object;
    if (!PyArg_ParseTuple(args, "OOOOO", &graph_object, &reach_object, &entries_object, &cost_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    search at = {.graph = hp_borrow_graph(&arrays, graph_object)};
    int32_t nodes = at.graph.nodes;
    at.reach = hp_borrow(&arrays, reach_object, 1, nodes).items;
    at.cost = hp_borrow(&arrays, cost_object, 1, at.graph.edges).items;
    at.parent_edge = hp_borrow_writable(&arrays, out_object, 4, nodes).items;
    hp_array entries = hp_borrow(&arrays, entries_object, 4, HP_ANY);
    hp_check_range(&arrays, entries, 1, nodes);
    at.state = (uint8_t *)hp_scratch(&arrays, (size_t)nodes / 2 + 1); /* two bytes a node */
    if (!arrays.failed) {
        at.price = at.state + nodes;
        Py_BEGIN_ALLOW_THREADS
        for (int32_t node = 0; node < nodes; node++)
            at.parent_edge[node] = NO_EDGE;
        offer(&at, 0, NO_EDGE, 0);
        for (Py_ssize_t i = 0; i < entries.length; i++)
            offer(&at, ((const int32_t *)entries.items)[i], NO_EDGE, 0);
        settle_all(&at);
        hp_hang_twigs(at.graph, at.reach, true, at.parent_edge);
        Py_END_ALLOW_THREADS
    }
    for (int price = 0; price < PRICES; price++)
        free(at.buckets[price].nodes);
    free(at.state);
    if (at.out_of_memory)
        hp_fail(&arrays, ENOMEM);
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_cheapest_methods[] = {
    {"cheapest_paths", cheapest_paths, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
