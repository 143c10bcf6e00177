/* Objects that an embedder keeps outside Python's heap, as flat arrays
 * that engine/snapshot/embedded_graph.py packs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Every name is an offset into `texts`, where it ends with a zero. The text at 0 is empty. */
typedef struct {
    uint64_t address, type, heap, size, name, edge_count;
} hp_embedder_object;

typedef struct {
    uint64_t target, kind, name; /* the name of an item is its index */
    uint64_t leads_to_python;
} hp_embedder_edge;

typedef struct {
    const char *texts;
    const hp_embedder_object *objects; /* each owns the next `edge_count` edges */
    const hp_embedder_edge *edges, *roots;
    size_t object_count, root_count;
} hp_embedder_graph;
