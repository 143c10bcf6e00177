/* Finds, in a stretch of edges, those that lead into a part of the heap from outside it, beside the target's path. */
#include "graph.h"

enum { EDGE_TYPE = 10 };

/* Only what is read is checked, since a stretch is short beside the graph. */
typedef struct {
    hp_array first_edge, targets, parent_edge, part_of_group;
    const uint8_t *kind;
    const int32_t *group;
    int first, source; /* the first edge, and a node that is not after its source */
    bool is_out_of_range;
} stretch;

static inline int32_t part_of(stretch *in, int32_t node)
{
    int32_t group = in->group[node];
    if (group >= 0 && group < in->part_of_group.length)
        return ((const int32_t *)in->part_of_group.items)[group];
    in->is_out_of_range = true;
    return -1;
}

/* Returns their number, or -1 for an index that is out of range. */
static Py_ssize_t find(stretch in, int32_t *out)
{
    const int32_t *first_edge = in.first_edge.items, *parent_edge = in.parent_edge.items;
    Py_ssize_t found = 0, nodes = in.parent_edge.length;
    for (Py_ssize_t i = 0; i < in.targets.length; i++) {
        int32_t target = ((const int32_t *)in.targets.items)[i], part;
        int64_t edge = (int64_t)in.first + i;
        if (target < 0 || target >= nodes)
            return -1;
        int kind = in.kind[i] & HP_EDGE_MASK;
        if (parent_edge[target] == edge || kind == EDGE_TYPE || kind == HP_EDGE_WEAK || (part = part_of(&in, target)) < 0)
            continue;
        while (in.source < nodes - 1 && first_edge[in.source + 1] <= edge)
            in.source++;
        if (part_of(&in, in.source) != part)
            out[found++] = (int32_t)edge;
    }
    return in.is_out_of_range ? -1 : found;
}

static PyObject *crossings(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *first_edge, *targets, *kind, *parent_edge, *group, *part_of_group, *out_object;
    stretch in = {0};
    if (!PyArg_ParseTuple(args, "(iiOO)OOOOO", &in.first, &in.source, &targets, &kind, &first_edge, &parent_edge, &group,
                          &part_of_group, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    in.targets = hp_borrow(&arrays, targets, 4, HP_ANY);
    in.kind = hp_borrow(&arrays, kind, 1, in.targets.length).items;
    in.parent_edge = hp_borrow(&arrays, parent_edge, 4, HP_ANY);
    in.first_edge = hp_borrow(&arrays, first_edge, 4, in.parent_edge.length + 1);
    in.group = hp_borrow(&arrays, group, 4, in.parent_edge.length).items;
    in.part_of_group = hp_borrow(&arrays, part_of_group, 4, HP_ANY);
    int32_t *out = hp_borrow_writable(&arrays, out_object, 4, in.targets.length).items;
    Py_ssize_t found = -1;
    if (!arrays.failed && in.source >= 0 && in.source < in.parent_edge.length) {
        Py_BEGIN_ALLOW_THREADS
        found = find(in, out);
        Py_END_ALLOW_THREADS
    }
    if (found < 0)
        hp_reject(&arrays, "an index is out of range");
    return hp_finish(&arrays, found);
}

PyMethodDef hp_crossings_methods[] = {
    {"crossings", crossings, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
