#pragma once

#include "graph.h"

/* As a node's `reach`, it keeps a search away. No node that a search starts from may have it. */
enum { HP_TWIG = 253 };

/* Stores for each twig the edge that leads to it, or that edge's source. */
void hp_hang_twigs(hp_graph graph, const uint8_t *reach, bool as_edges, int32_t *out);
