/* Adds an embedder's objects, edges and roots to the graph. */
#include "walk/walk.h"

static uint32_t type_of(hp_map *types, const hp_embedder_graph *graph, const hp_embedder_object *object)
{
    uint64_t *id = hp_map_slot(types, (object->heap << 32 | object->type) + 1);
    if (*id == 0)
        *id = hp_synthetic_type(graph->texts + object->type, graph->texts + object->heap);
    return (uint32_t)*id;
}

void hp_describe_embedder_graph(const hp_embedder_graph *graph)
{
    static hp_map types;
    hp_map_free(&types); /* of a walk that failed here */
    for (const hp_embedder_edge *root = graph->roots; root < graph->roots + graph->root_count; root++) {
        hp_root((void *)root->target, HP_ROOT_EMBEDDER, hp_name_of(graph->texts + root->name));
        if (root->leads_to_python)
            hp_reach((PyObject *)root->target);
    }
    const hp_embedder_edge *edge = graph->edges;
    for (const hp_embedder_object *object = graph->objects; object < graph->objects + graph->object_count; object++) {
        hp_row_begin((void *)object->address, type_of(&types, graph, object), 0);
        hp_walk.row.size = object->size;
        hp_claim_if_block((void *)object->address);
        hp_walk.row.name = hp_name_of(graph->texts + object->name);
        for (uint64_t i = 0; i < object->edge_count; i++, edge++) {
            uint64_t name = edge->kind == HP_EDGE_ITEM ? edge->name : hp_name_of(graph->texts + edge->name);
            if (edge->leads_to_python)
                hp_edge((PyObject *)edge->target, (unsigned)edge->kind, name);
            else
                hp_edge_row((void *)edge->target, (unsigned)edge->kind, name);
        }
        hp_row_end();
    }
    hp_map_free(&types);
}
