/* The stack tree. A node is one line of one function below its caller's node, and names a whole stack.
 * Nodes are only added, and a parent's id is below its child's. The tables' lock guards all of it. */
#pragma once

#include "sampler/sampler.h"

#include "sampler/array.h"

#define HP_MAX_STACK_DEPTH 512
#define HP_NODES_FOR_SAMPLING (1 << 18)
#define HP_NODES_FOR_TRACKING (1 << 20)

enum { HP_FRAME_IS_NATIVE = 1, HP_FRAME_IS_CUT = 2 }; /* as in the dump */

typedef struct {
    uint32_t function, file; /* symbols */
    uint32_t line : 30, flags : 2;
} hp_location;

typedef struct {
    hp_stack_id parent;
    hp_location location;
    uint32_t next;        /* in its bucket */
    uint32_t first_site;  /* the sites' */
    uint32_t recorded_in; /* the recorder's */
} hp_node;

typedef HP_ARRAY(hp_node) hp_node_array;
extern hp_node_array hp_nodes;
extern size_t hp_node_limit;

/* Finds a node, or adds it if there are fewer than `ceiling`. 0 if neither. */
hp_stack_id hp_tree_child(hp_stack_id parent, hp_location location, size_t ceiling);

/* For one more node at least, and at first for a thousand. False if there is no memory. */
bool hp_tree_make_room(void);

void hp_tree_clear(void);
