/* Immediate dominators by Lengauer and Tarjan's algorithm with path compression, in O(edges log nodes) and
 * without recursion. (Semi-NCA is simpler, but quadratic on a long list whose items are also held elsewhere.)
 *
 * Nodes are renumbered from 1 in depth-first order, so that 0 can mean none. Scratch space, which the caller
 * provides, is five numbers for each node that is no twig and one for each edge that leads back to a lower number.
 * The result array holds the numbering meanwhile. */
#include <stdlib.h>
#include <string.h>

#include "twigs.h"

typedef struct {
    hp_graph graph;
    const uint8_t *reach;
    int32_t count;   /* numbers given out */
    int32_t *number; /* by node; lives in the result array. The rest are by number: */
    int32_t *node;
    int32_t *ancestor; /* the depth-first parent, until compression shortens it */
    int32_t *semi;     /* the semidominator */
    int32_t *label;    /* of the numbers from here up to `ancestor`, the one with the lowest `semi` */
    int32_t *idom;     /* the dominator; until then, the head of this number's bucket or its link in another's */
    int32_t *sources;  /* of the edges that lead back, grouped by target; the last of a group is negated */
    int32_t source_count;
} solver;

static int32_t give_number(solver *state, int32_t node, int32_t parent)
{
    int32_t number = state->number[node] = ++state->count;
    state->node[number] = node;
    state->ancestor[number] = state->semi[number] = parent;
    return number;
}

/* Numbers all that `start` reaches. `label` holds each open node's next edge, and `idom` counts edges that lead
 * back. An edge that leads forward needs no list: its source is a candidate semidominator as it stands. */
static void search_from(solver *state, int32_t start, int32_t parent)
{
    const hp_graph *graph = &state->graph;
    int32_t current = give_number(state, start, parent), edge = graph->first_edge[start];
    while (true) {
        int32_t node = state->node[current];
        if (edge == graph->first_edge[node + 1]) {
            current = state->ancestor[current];
            if (current == parent)
                return;
            edge = state->label[current];
            continue;
        }
        int32_t taken = edge++, target = graph->target[taken];
        hp_read_on(&state->reach[target]);
        if (!hp_retains(graph, state->reach, node, taken))
            continue;
        int32_t seen = state->number[target];
        if (seen == 0) {
            state->label[current] = edge;
            current = give_number(state, target, current);
            edge = graph->first_edge[target];
            hp_read_on(&graph->first_edge[target]);
            hp_read_on(&state->number[target]);
            hp_read_on(&graph->target[edge]);
            hp_read_on(&graph->kind[edge]);
        } else if (seen < current) {
            state->idom[seen]++;
            state->source_count++;
        } else if (current < state->semi[seen]) {
            state->semi[seen] = current;
        }
    }
}

/* Fills `sources`, and leaves in `label` whether each number has any. */
static void list_sources(solver *state)
{
    const hp_graph *graph = &state->graph;
    int32_t *next = state->idom, end = 0;
    for (int32_t number = state->count; number > 0; number--) { /* the order in which they are wanted */
        state->label[number] = next[number];
        next[number] = end += next[number];
    }
    for (int32_t node = 0; node < graph->nodes; node++) {
        int32_t source = state->number[node];
        for (int32_t edge = graph->first_edge[node]; source && edge < graph->first_edge[node + 1]; edge++) {
            int32_t target = state->number[graph->target[edge]];
            if (target != 0 && target < source && hp_retains(graph, state->reach, node, edge))
                state->sources[--next[target]] = source;
        }
    }
    for (int32_t number = 1; number <= state->count; number++) {
        if (state->label[number] > 0)
            state->sources[next[number] + state->label[number] - 1] *= -1;
        next[number] = 0;
    }
}

/* The number with the lowest semidominator on the path from `start` up through the numbers above `limit`,
 * which are the finished ones. The path is compressed by reversing its links and then walking back down. */
static int32_t evaluate(solver *state, int32_t start, int32_t limit)
{
    int32_t *ancestor = state->ancestor, *label = state->label;
    int32_t top = start, below = 0;
    while (ancestor[top] > limit) {
        int32_t above = ancestor[top];
        ancestor[top] = below;
        below = top;
        top = above;
    }
    while (below != 0) {
        int32_t next = ancestor[below];
        if (state->semi[label[top]] < state->semi[label[below]])
            label[below] = label[top];
        ancestor[below] = ancestor[top];
        top = below;
        below = next;
    }
    return label[start];
}

static void solve(solver *state)
{
    int32_t *semi = state->semi, *idom = state->idom;
    const int32_t *source = state->sources;
    for (int32_t number = state->count; number > 0; number--) {
        for (int32_t waiting = idom[number], next; waiting != 0; waiting = next) {
            next = idom[waiting];
            int32_t lowest = evaluate(state, waiting, number);
            idom[waiting] = semi[lowest] < number ? lowest : number;
        }
        for (bool more = state->label[number] > 0; more; source++) {
            more = *source > 0;
            int32_t lowest = evaluate(state, abs(*source), number);
            if (semi[lowest] < semi[number])
                semi[number] = semi[lowest];
        }
        state->label[number] = number;
        if (semi[number] == state->ancestor[number]) {
            idom[number] = semi[number];
        } else {
            idom[number] = idom[semi[number]];
            idom[semi[number]] = number;
        }
    }
    for (int32_t number = 2; number <= state->count; number++) {
        if (idom[number] != semi[number])
            idom[number] = idom[idom[number]];
    }
}

static void number_nodes(solver *state, hp_array entries)
{
    memset(state->number, 0, (size_t)state->graph.nodes * sizeof *state->number);
    search_from(state, 0, 0);
    for (Py_ssize_t i = 0; i < entries.length; i++) {
        int32_t entry = ((const int32_t *)entries.items)[i];
        if (state->number[entry] == 0)
            search_from(state, entry, 1);
        else
            state->semi[state->number[entry]] = 1;
    }
}

/* No search reaches a twig, so only the others need numbers. */
static size_t count_others(hp_arrays *arrays, const solver *state, hp_array entries)
{
    if (arrays->failed)
        return 0;
    size_t others = 0;
    bool starts_at_twig = state->reach[0] == HP_TWIG;
    for (int32_t node = 0; node < state->graph.nodes; node++)
        others += state->reach[node] != HP_TWIG;
    for (Py_ssize_t i = 0; i < entries.length; i++)
        starts_at_twig |= state->reach[((const int32_t *)entries.items)[i]] == HP_TWIG;
    if (starts_at_twig)
        hp_reject(arrays, "an entry is a twig");
    return others;
}

/* `zeros` gives a new array, which `arrays` then keeps alive. */
static int32_t *borrow_zeros(hp_arrays *arrays, PyObject *zeros, size_t count)
{
    PyObject *array = arrays->failed ? NULL : PyObject_CallFunction(zeros, "n", (Py_ssize_t)count);
    arrays->failed |= array == NULL;
    int32_t *items = hp_borrow_writable(arrays, array, 4, (Py_ssize_t)count).items;
    Py_XDECREF(array);
    return items;
}

static PyObject *dominators(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph_object, *reach_object, *entries_object, *zeros, *out_object;
    if (!PyArg_ParseTuple(args, "OOOOO", &graph_object, &reach_object, &entries_object, &zeros, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    solver state = {.graph = hp_borrow_graph(&arrays, graph_object)};
    state.reach = hp_borrow(&arrays, reach_object, 1, state.graph.nodes).items;
    hp_array entries = hp_borrow(&arrays, entries_object, 4, HP_ANY);
    hp_check_range(&arrays, entries, 1, state.graph.nodes);
    int32_t *out = state.number = hp_borrow_writable(&arrays, out_object, 4, state.graph.nodes).items;
    size_t size = count_others(&arrays, &state, entries) + 1;
    state.node = borrow_zeros(&arrays, zeros, size);
    state.ancestor = borrow_zeros(&arrays, zeros, size);
    state.semi = borrow_zeros(&arrays, zeros, size);
    state.label = borrow_zeros(&arrays, zeros, size);
    state.idom = borrow_zeros(&arrays, zeros, size);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        number_nodes(&state, entries);
        Py_END_ALLOW_THREADS
    }
    state.sources = borrow_zeros(&arrays, zeros, (size_t)state.source_count);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        list_sources(&state);
        solve(&state);
        for (int32_t number = 1; number <= state.count; number++)
            out[state.node[number]] = state.node[state.idom[number]];
        hp_hang_twigs(state.graph, state.reach, false, out);
        Py_END_ALLOW_THREADS
    }
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_dominators_methods[] = {
    {"dominators", dominators, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
