#include "sampler/tree.h"

hp_node_array hp_nodes;
size_t hp_node_limit = HP_NODES_FOR_SAMPLING;
static hp_buckets buckets;

static uint32_t *bucket_of(hp_stack_id parent, hp_location location)
{
    uint64_t where = hp_hash((uint64_t)location.function << 32 | location.file) + location.line;
    return hp_bucket(&buckets, hp_hash(hp_hash(where) + parent));
}

static void link_node(hp_stack_id id)
{
    hp_node *node = &hp_nodes.at[id];
    uint32_t *head = bucket_of(node->parent, node->location);
    node->next = *head;
    *head = id;
}

bool hp_tree_make_room(void)
{
    if (!hp_array_reserve(hp_nodes, 2))
        return false;
    if (hp_nodes.count == 0)
        hp_nodes.count = 1;
    if (hp_nodes.count > buckets.size && hp_buckets_renew(&buckets, Py_MAX(2 * buckets.size, 1024)))
        for (hp_stack_id id = 1; id < hp_nodes.count; id++)
            link_node(id);
    return buckets.size != 0;
}

hp_stack_id hp_tree_child(hp_stack_id parent, hp_location location, size_t ceiling)
{
    for (hp_stack_id id = buckets.size ? *bucket_of(parent, location) : 0; id; id = hp_nodes.at[id].next)
        if (hp_nodes.at[id].parent == parent && memcmp(&hp_nodes.at[id].location, &location, sizeof location) == 0)
            return id;
    if (hp_nodes.count >= ceiling || !hp_tree_make_room())
        return 0;
    hp_stack_id id = (hp_stack_id)hp_nodes.count++;
    hp_nodes.at[id] = (hp_node){.parent = parent, .location = location};
    link_node(id);
    return id;
}

void hp_tree_clear(void)
{
    hp_array_clear(hp_nodes);
    hp_buckets_clear(&buckets);
    hp_node_limit = HP_NODES_FOR_SAMPLING;
}
