/* Puts the nodes that are reached the same way into one group, so that millions of nodes become a small tree.
 *
 * A step is an edge's kind and name with its target's type. The nodes that one step leads to from one group are
 * a group. A path that repeats two steps in a row loops back into the group that they led to before, which folds
 * chains and trees. */
#include <stdlib.h>

#include "graph.h"

enum {
    EDGE_ITEM = 6, /* kinds from here to EDGE_MEMBER are a container's, and their names are data */
    EDGE_MEMBER = 9,
    ENTRY = 15,        /* the kind of the step to a node that no edge leads to; its name is the node's reach */
    FEW_EDGES = 64,    /* what a lone node with so few edges holds is kept apart, as if each edge had a name */
    WIDE = 1024,       /* a node with so many edges is kept apart from its likes, which it may dwarf */
    MANY_EDGES = 4096, /* the names of so many edges are data */
    SHORT_LOOP = 3,    /* a longer way round may be chance, until it has been taken twice */
    MAX_DEPTH = 200,
    CROWD = 4096, /* the members of a group after so many are followed depth first */
};

/* One row of the caller's table. analysis/owners/ownership.py declares the same layout. */
typedef struct {
    uint64_t step;  /* kind << 60 | name << 28 | type */
    int32_t parent; /* always an earlier group */
    int32_t first;  /* a member that is reached from the parent group */
    int32_t count;
    int32_t looped; /* members that are reached from this group or one below it */
} group;

typedef struct {
    uint64_t step;
    int32_t from, to; /* `to` is 0 in an empty slot */
} transition;

typedef struct {
    group *groups;
    int32_t used, capacity;
    transition *slots; /* a power of two of them, at most half full */
    size_t mask, filled;
} grouping;

static inline transition *slot_of(const grouping *all, int32_t from, uint64_t step)
{
    uint64_t hash = (step ^ step >> 29) * 0x9E3779B97F4A7C15u + (uint64_t)from * 0xC2B2AE3D27D4EB4Fu;
    for (size_t i = (size_t)(hash >> 32);; i++) {
        transition *slot = &all->slots[i & all->mask];
        if (slot->to == 0 || (slot->from == from && slot->step == step))
            return slot;
    }
}

/* False if there is no room, and will be none. */
static bool make_room(grouping *all)
{
    if (2 * all->filled < all->mask)
        return true;
    grouping grown = {.mask = 2 * all->mask + 1};
    if (all->filled > 2 * (size_t)all->capacity || !(grown.slots = calloc(grown.mask + 1, sizeof(transition))))
        return false;
    for (size_t i = 0; i <= all->mask; i++) {
        if (all->slots[i].to != 0)
            *slot_of(&grown, all->slots[i].from, all->slots[i].step) = all->slots[i];
    }
    free(all->slots);
    all->slots = grown.slots;
    all->mask = grown.mask;
    return true;
}

/* The group that `step` loops back into, or a new one. When there can be no more, `from` itself. */
static int32_t loop_or_add(grouping *all, int32_t from, uint64_t step, int32_t node)
{
    const group *groups = all->groups;
    int depth = 0;
    int32_t repeat = 0;
    for (int32_t above = from; above != 0; above = groups[above].parent, depth++) {
        if (groups[above].step != step || groups[groups[above].parent].step != groups[from].step)
            continue;
        if (repeat != 0 || depth < SHORT_LOOP)
            return repeat != 0 ? repeat : above;
        repeat = above;
    }
    if (depth >= MAX_DEPTH || all->used == all->capacity)
        return from;
    all->groups[all->used] = (group){.step = step, .parent = from, .first = node};
    return all->used++;
}

static int32_t degree_of(const hp_graph *graph, int32_t node)
{
    return graph->first_edge[node + 1] - graph->first_edge[node];
}

static inline int32_t join(grouping *all, const hp_graph *graph, int32_t from, uint64_t step, int32_t node, bool apart)
{
    apart = (apart || degree_of(graph, node) >= WIDE) && all->used < all->capacity / 2;
    int32_t to = apart ? loop_or_add(all, from, step, node) : slot_of(all, from, step)->to;
    if (to == 0 && !apart) {
        bool has_room = make_room(all);
        to = has_room ? loop_or_add(all, from, step, node) : from;
        if (has_room && to != 0) {
            *slot_of(all, from, step) = (transition){step, from, to};
            all->filled++;
        }
    }
    all->groups[to].count++;
    all->groups[to].looped += to <= from;
    return to;
}

static uint64_t make_step(uint64_t kind, uint64_t name, uint64_t type)
{
    return kind << 60 | (name & 0xFFFFFFFF) << 28 | (type & 0xFFFFFFF);
}

typedef struct {
    hp_graph graph;
    hp_array names, types, entries;
    const uint8_t *reach, *cost;
    const int32_t *parent_edge;
    int32_t *group_of, *queue;
} tree;

static inline void read_on_from_edge(const tree *in, int32_t edge)
{
    hp_read_on(&in->graph.target[edge]);
    hp_read_on(&in->graph.kind[edge]);
    hp_read_on(&in->cost[edge]);
    hp_read_on((const char *)in->names.items + (size_t)edge * (size_t)in->names.item_size);
}

static inline void read_on_from_node(const tree *in, int32_t node)
{
    hp_read_on(&in->parent_edge[node]);
    hp_read_on(&in->graph.first_edge[node]);
    hp_read_on(&in->group_of[node]);
    hp_read_on((const char *)in->types.items + (size_t)node * (size_t)in->types.item_size);
}

/* Breadth first, so that a group's count is known before its members' edges are followed. But that reads all the
 * arrays once for each level, and nothing depends on the count of a crowd. So its members wait on a stack, which
 * grows down from the end of the queue. */
static void group_all(const tree in, grouping *all)
{
    const hp_graph *graph = &in.graph;
    int32_t seen = 0, top = graph->nodes;
    all->groups[all->used++] = (group){.count = 1};
    in.queue[seen++] = 0;
    for (Py_ssize_t i = 0; i < in.entries.length && seen < top; i++) {
        int32_t node = in.queue[seen++] = ((const int32_t *)in.entries.items)[i];
        uint64_t step = make_step(ENTRY, in.reach[node], hp_item(in.types, node));
        in.group_of[node] = join(all, graph, 0, step, node, false);
    }
    for (int32_t next = 0, visits = 0; (next < seen || top < graph->nodes) && visits < graph->nodes; visits++) {
        int32_t node = in.queue[top < graph->nodes ? top++ : next++], from = in.group_of[node];
        int32_t degree = degree_of(graph, node);
        bool apart = node == 0 || (all->groups[from].count == 1 && degree <= FEW_EDGES);
        int32_t old_top = top;
        read_on_from_edge(&in, graph->first_edge[node]);
        for (int32_t edge = graph->first_edge[node], stop = edge + degree; edge < stop; edge++) {
            int32_t target = graph->target[edge];
            read_on_from_node(&in, target);
            if (in.parent_edge[target] != edge || seen == top)
                continue;
            uint64_t kind = graph->kind[edge] & HP_EDGE_MASK;
            bool is_data = (kind >= EDGE_ITEM && kind <= EDGE_MEMBER) || (degree > MANY_EDGES && node != 0);
            uint64_t step = make_step(kind, is_data ? 0 : hp_item(in.names, edge), hp_item(in.types, target));
            int32_t to = in.group_of[target] = in.cost[edge] == 0 ? from : join(all, graph, from, step, target, apart);
            if (degree_of(graph, target) > 0)
                in.queue[all->groups[to].count > CROWD ? --top : seen++] = target;
        }
        for (int32_t *low = in.queue + top, *high = in.queue + old_top - 1, swapped; low < high; low++, high--)
            swapped = *low, *low = *high, *high = swapped; /* so that the arrays are read forwards */
    }
}

static PyObject *group_paths(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *graph, *names, *types, *reach, *entries, *cost, *parent_edge, *group_of, *table;
    if (!PyArg_ParseTuple(args, "OOOOOOOOO", &graph, &names, &types, &reach, &entries, &cost, &parent_edge, &group_of,
                          &table))
        return NULL;
    hp_arrays arrays = {0};
    tree in = {.graph = hp_borrow_graph(&arrays, graph)};
    int32_t nodes = in.graph.nodes;
    in.names = hp_borrow(&arrays, names, HP_ANY, in.graph.edges);
    in.types = hp_borrow(&arrays, types, HP_ANY, nodes);
    in.reach = hp_borrow(&arrays, reach, 1, nodes).items;
    in.entries = hp_borrow(&arrays, entries, 4, HP_ANY);
    hp_check_range(&arrays, in.entries, 1, nodes);
    in.cost = hp_borrow(&arrays, cost, 1, in.graph.edges).items;
    in.parent_edge = hp_borrow(&arrays, parent_edge, 4, nodes).items;
    in.group_of = hp_borrow_writable(&arrays, group_of, 4, nodes).items;
    hp_array words = hp_borrow_writable(&arrays, table, 8, HP_ANY);
    grouping all = {.groups = words.items, .capacity = (int32_t)((size_t)words.length * 8 / sizeof(group)), .mask = 255};
    if (all.capacity == 0)
        hp_reject(&arrays, "the table has no room for a group");
    all.slots = (transition *)hp_scratch(&arrays, (all.mask + 1) * sizeof(transition) / sizeof(int32_t));
    in.queue = hp_scratch(&arrays, (size_t)nodes);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        memset(in.group_of, 0, (size_t)nodes * sizeof *in.group_of);
        group_all(in, &all);
        Py_END_ALLOW_THREADS
    }
    free(all.slots);
    free(in.queue);
    return hp_finish(&arrays, all.used);
}

PyMethodDef hp_groups_methods[] = {
    {"group_paths", group_paths, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
