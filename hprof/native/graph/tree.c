/* Sums and orders over a tree given as each node's parent. Node 0 is the root, whatever its own parent says.
 * Nodes on a cycle of parents, which only a damaged table has, are left out. */
#include <stdlib.h>

#include "arrays.h"

static hp_array borrow_parents(hp_arrays *arrays, PyObject *object)
{
    hp_array parents = hp_borrow(arrays, object, 4, HP_ANY);
    if (parents.length == 0)
        hp_reject(arrays, "a tree needs a root");
    hp_check_range(arrays, parents, 0, parents.length);
    return parents;
}

static void add_up(const int32_t *parent, int32_t nodes, hp_array sums, int32_t *waiting)
{
    for (int32_t node = 1; node < nodes; node++)
        waiting[parent[node]]++;
    for (int32_t start = 1; start < nodes; start++) {
        for (int32_t node = start; node != 0 && waiting[node] == 0; node = parent[node]) {
            hp_set_item(sums, parent[node], hp_item(sums, parent[node]) + hp_item(sums, node));
            waiting[node] = -1;
            waiting[parent[node]]--;
        }
    }
}

static PyObject *subtree_sums(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *parent_object, *sums_object;
    if (!PyArg_ParseTuple(args, "OO", &parent_object, &sums_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_array parents = borrow_parents(&arrays, parent_object);
    hp_array sums = hp_borrow_writable(&arrays, sums_object, HP_ANY, parents.length);
    int32_t *waiting = hp_scratch(&arrays, (size_t)parents.length);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        add_up(parents.items, (int32_t)parents.length, sums, waiting);
        Py_END_ALLOW_THREADS
    }
    free(waiting);
    return hp_finish(&arrays, 0);
}

/* A depth-first tour. `child` and `sibling` share one allocation, and 0 in them means none. */
typedef struct {
    const int32_t *parent;
    int32_t *child, *sibling;
    int32_t node;
    bool entering; /* false when leaving `node` */
} tour;

static tour begin_tour(hp_arrays *arrays, hp_array parents)
{
    tour at = {.parent = parents.items, .child = hp_scratch(arrays, 2 * (size_t)parents.length), .entering = true};
    if (arrays->failed)
        return at;
    at.sibling = at.child + parents.length;
    for (int32_t node = (int32_t)parents.length - 1; node > 0; node--) {
        at.sibling[node] = at.child[at.parent[node]];
        at.child[at.parent[node]] = node;
    }
    return at;
}

/* Moves to the next entering or leaving of a node. False once the root has been left. */
static inline bool step(tour *at)
{
    int32_t next = at->entering ? at->child[at->node] : at->sibling[at->node];
    if (next == 0 && !at->entering) {
        if (at->node == 0)
            return false;
        at->node = at->parent[at->node];
    } else if (next != 0) {
        at->node = next;
        hp_read_on(&at->child[next]);
        hp_read_on(&at->sibling[next]);
        hp_read_on(&at->parent[next]);
    }
    at->entering = next != 0;
    return true;
}

static PyObject *preorder(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *parent_object, *out_object;
    if (!PyArg_ParseTuple(args, "OO", &parent_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_array parents = borrow_parents(&arrays, parent_object);
    int32_t *out = hp_borrow_writable(&arrays, out_object, 4, parents.length).items;
    tour at = begin_tour(&arrays, parents);
    Py_ssize_t count = 0;
    for (bool more = !arrays.failed; more; more = step(&at)) {
        if (at.entering)
            out[count++] = at.node;
    }
    free(at.child);
    return hp_finish(&arrays, count);
}

static PyObject *outermost(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *parent_object, *group_object, *out_object;
    Py_ssize_t group_count;
    if (!PyArg_ParseTuple(args, "OOnO", &parent_object, &group_object, &group_count, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    hp_array parents = borrow_parents(&arrays, parent_object);
    hp_array groups = hp_borrow(&arrays, group_object, HP_ANY, parents.length);
    uint8_t *out = hp_borrow_writable(&arrays, out_object, 1, parents.length).items;
    if (group_count < 0)
        hp_reject(&arrays, "the number of groups is negative");
    int32_t *open = hp_scratch(&arrays, (size_t)group_count); /* by group: members entered and not left */
    tour at = begin_tour(&arrays, parents);
    for (bool more = !arrays.failed; more; more = step(&at)) {
        uint64_t group = hp_item(groups, at.node);
        if (group >= (uint64_t)group_count) {
            hp_reject(&arrays, "a group is out of range");
            break;
        }
        if (at.entering)
            out[at.node] = open[group] == 0;
        open[group] += at.entering ? 1 : -1;
    }
    free(at.child);
    free(open);
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_tree_methods[] = {
    {"subtree_sums", subtree_sums, METH_VARARGS, NULL},
    {"preorder", preorder, METH_VARARGS, NULL},
    {"outermost", outermost, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
