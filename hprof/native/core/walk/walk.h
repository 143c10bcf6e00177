/* What the files of the heap walk share. An object is marked when it is first reached, and described
 * later: its edges are written as they are found, and then its row. */
#pragma once

#include "compat/mimalloc.h"
#include "compat/refcounts.h"

#include "format/table.h"
#include "walk/heap.h"
#include "walk/marks.h"
#include "walk/recover.h"

/* As in docs/internals/dump-format.md. */
enum {
    HP_EDGE_INTERNAL, HP_EDGE_ATTRIBUTE, HP_EDGE_SLOT, HP_EDGE_GLOBAL, HP_EDGE_LOCAL, HP_EDGE_CELL,
    HP_EDGE_ITEM, HP_EDGE_KEY, HP_EDGE_VALUE, HP_EDGE_MEMBER, HP_EDGE_TYPE, HP_EDGE_WEAK,
    HP_EDGE_HIDDEN = 16, HP_EDGE_UNCOUNTED = 32,
};
enum {
    HP_IS_TRACKED = 1, HP_IS_IMMORTAL = 2, HP_IS_SAMPLED = 4, HP_IS_CRASHED = 8,
    HP_IS_FROZEN = 16, HP_IS_SYNTHETIC = 32, HP_IS_OWN = 64,
};
enum { HP_ROOT_MODULE, HP_ROOT_THREAD, HP_ROOT_INTERPRETER, HP_ROOT_EMBEDDER };

/* No two objects start within the same 16 bytes. The marks that fall inside an object, where no other
 * starts, are free to say more about it: these are their offsets. */
#define HP_GRAIN 4
enum {
    HP_TAG_FROZEN = -16,    /* in the collector's header */
    HP_TAG_ATTRIBUTES = 16, /* of a dict: its keys are attribute names */
    HP_TAG_FILE = 16,       /* of a str: it is a module's __file__, which is no secret */
    HP_TAG_DECLARED = 32,   /* of a dict: it belongs to a module or, with the tag above, to a class */
};

#define HP_STACK_CAPACITY 16384
#define HP_NEW_FOLLOWERS 256
#define HP_BLOCK_FILTER_BITS 18

typedef uint32_t hp_name;

typedef struct {
    const void *address;
    uint64_t size, length, refcount, first_edge;
    uint32_t type, flags;
    hp_name name;
} hp_row;

extern struct hp_walk {
    const hp_walk_request *request;
    hp_walk_options options;
    hp_writer *writer;
    hp_table names, types, objects, edges, roots, owners, bounds, growths;
    hp_table hidden;
    hp_walk_totals totals;
    uint64_t described_bytes;
    hp_row row;           /* of the object being described; its address is NULL between objects */
    uint32_t phase_flags; /* given to each object described now */
    bool has_blocks, has_frozen;
    bool filters_edges;
    bool lacks_memory; /* for its own tables */
    bool is_matching; /* between hp_references_begin and hp_references_end */

    hp_marks reached;
    hp_marks own; /* those of them that are hprof's */
    /* Reached, and not described yet. What the stack can't hold waits in a set, which takes less memory. */
    PyObject **stack;
    size_t depth;
    hp_marks waiting, waiting_unaligned;
    struct hp_wide *wide; /* items that have their edges, but have not been reached through them */
    PyObject *new_followers[HP_NEW_FOLLOWERS]; /* next after a described object in the collector's lists */
    size_t followers_noted;
    hp_marks followers;     /* those that were not reached soon after */
    hp_marks unreached;     /* the stretches of those lists that begin at a follower */
    hp_marks left_for_last; /* not reached, and to be described if no owner turns up */
} hp_walk;

/* heap.c */
_Noreturn void hp_walk_fail(int error);
void hp_describe_reached(void);
void hp_describe_stack(void); /* leaves out those that wait */
void hp_overflow(PyObject *object);

/* Takes an object that was marked ahead of time, so that it would not be described until now. */
static inline void hp_enqueue(PyObject *object)
{
    if (hp_unlikely(hp_walk.depth == HP_STACK_CAPACITY)) {
        hp_overflow(object);
        return;
    }
    hp_walk.stack[hp_walk.depth++] = object;
}

static inline void hp_reach(PyObject *object)
{
    if (hp_mark(&hp_walk.reached, HP_GRAIN, object))
        hp_enqueue(object);
}

static inline void hp_tag(PyObject *object, int tag)
{
    hp_mark(&hp_walk.reached, HP_GRAIN, (char *)object + tag);
}

static inline bool hp_has_tag(PyObject *object, int tag)
{
    return hp_is_marked(&hp_walk.reached, (char *)object + tag);
}

/* rows.c */
void hp_rows_open(void);
void hp_rows_flush(void);
void hp_rows_close(void);
void hp_put_long_values(uint64_t edges);
void hp_check_objects(void);
void hp_root(const void *address, int kind, hp_name name);
uint32_t hp_type_row(const char *name, size_t name_size, const char *module, size_t module_size, const void *address);
uint32_t hp_synthetic_type(const char *name, const char *module);
void hp_weak_edge(PyObject *target);
bool hp_filter_edge(PyObject *target); /* false if the edge is dealt with */

static inline void hp_row_begin(const void *address, uint32_t type, uint32_t flags)
{
    hp_walk.row = (hp_row){
        .address = address, .type = type, .flags = flags | hp_walk.phase_flags, .first_edge = hp_walk.edges.rows};
}

/* No memory is so large: the object is torn, and a reader would refuse the whole dump for it. */
static inline uint64_t hp_if_possible(uint64_t amount)
{
    return amount >> 48 ? 0 : amount;
}

static inline __attribute__((always_inline)) void hp_row_end(void)
{
    const hp_row row = hp_walk.row;
    hp_table *objects = &hp_walk.objects;
    uint64_t edges = hp_walk.edges.rows - row.first_edge;
    hp_table_put_address(objects, 0, row.address);
    hp_table_put(objects, 1, row.type);
    hp_table_put(objects, 2, hp_if_possible(row.size));
    if (hp_likely((row.length | row.refcount | row.flags | row.name | edges) < 0x80)) {
        hp_table_put_small(objects, 3, row.length);
        hp_table_put_small(objects, 4, row.refcount);
        hp_table_put_small(objects, 5, row.flags);
        hp_table_put_small(objects, 6, row.name);
        hp_table_put_small(objects, 7, edges);
    } else {
        hp_put_long_values(edges);
    }
    if (hp_unlikely(row.flags & HP_IS_CRASHED))
        hp_walk.totals.crashed++;
    hp_walk.described_bytes += row.size;
    hp_walk.row.address = NULL;
    hp_heartbeat++;
    if (hp_unlikely(++objects->rows % HP_ROWS_BETWEEN_CHECKS == 0))
        hp_check_objects();
}

/* An edge to a row that the caller sees to. */
static inline void hp_edge_row(const void *target, unsigned kind, uint64_t name)
{
    hp_table_put_address(&hp_walk.edges, 0, target);
    hp_table_put_small(&hp_walk.edges, 1, kind);
    hp_table_put(&hp_walk.edges, 2, name);
    hp_table_end_row(&hp_walk.edges);
}

/* A multiple of 8 below 2^48, but for a tag in its top byte. Each stray address costs a bitmap, so few may pass. */
static inline bool hp_is_address(const void *pointer)
{
    return (uintptr_t)pointer >= 4096 && ((uintptr_t)pointer & UINT64_C(0x00FF000000000007)) == 0;
}

/* `target` may be NULL. It is not read here. */
static inline void hp_edge(PyObject *target, unsigned kind, uint64_t name)
{
    if (!hp_is_address(target) || (hp_unlikely(hp_walk.filters_edges) && !hp_filter_edge(target)))
        return;
    hp_edge_row(target, kind, name);
    hp_reach(target);
}

/* names.c */
hp_name hp_name_of(const char *text);             /* text that stays unchanged at its address */
hp_name hp_code_name(PyObject *text);             /* an identifier from the program's code */
hp_name hp_attribute_name(PyObject *text);        /* perhaps made from data: its text may be withheld */
void hp_appears_in_code(PyObject *names);         /* a tuple: these names need not be withheld */
hp_name hp_value_name(PyObject *value);           /* 0 unless the options allow it */
hp_name hp_new_name(const char *text, size_t size);
size_t hp_encode_text(PyObject *text, char *utf8, size_t capacity); /* 0 if it is no str */
uint64_t hp_hash_of_text(const char *text, size_t size); /* never 0 */
void hp_names_reset(void);

/* lookup.c */
bool hp_text_equals(PyObject *text, const char *ascii);
PyObject *hp_find_entry(hp_entries entries, const char *key);
PyObject *hp_find_in_dict(PyObject *dict_or_null, const char *key);
PyObject *hp_find_attribute(PyObject *object, const char *name); /* as stored: no property is called */
bool hp_is_type(const void *address);        /* may fault */
bool hp_is_live_object(const void *address); /* for an address that may hold anything */

/* types.c */
typedef enum {
    HP_SHAPE_PLAIN, HP_SHAPE_STR, HP_SHAPE_INT, HP_SHAPE_FLOAT, HP_SHAPE_BYTES, HP_SHAPE_BYTEARRAY,
    HP_SHAPE_TUPLE, HP_SHAPE_LIST, HP_SHAPE_DICT, HP_SHAPE_SET, HP_SHAPE_TYPE, HP_SHAPE_MODULE,
    HP_SHAPE_FUNCTION, HP_SHAPE_CODE, HP_SHAPE_FRAME, HP_SHAPE_GENERATOR, HP_SHAPE_WEAKREF,
} hp_shape;

typedef struct {
    uint32_t offset;
    hp_name name;
    uint8_t kind;
} hp_field;

/* Added to a kind: the reference is real only if tp_traverse reports it too. */
#define HP_EDGE_GUESSED 64

typedef struct hp_type {
    PyTypeObject *type;
    uint32_t id;
    hp_shape shape;
    uint32_t preheader, fixed_size, least_size;
    uint32_t opaque_size;  /* up to here, an instance holds C data that may point to blocks */
    bool calls_traverse;   /* false if the fields and the shape account for every reference */
    bool traverses_items;  /* tp_traverse is the only way to the items of a container */
    bool traverse_hangs;
    bool is_python_class;
    bool is_leaf; /* an instance refers to nothing */
    hp_shape sole_shape; /* of a built-in type that needs no more than its shape to be described; else PLAIN */
    uint8_t unnamed_kind;  /* of the edges that only tp_traverse knows */
    uint32_t field_count, layout_count;
    hp_field *fields;
    const hp_layout **layouts;
    const hp_layout *bounded_by; /* the layout that says where an instance keeps its bound, or NULL */
    void (*describe_more)(PyObject *object);
    struct {
        uint32_t from, to; /* the fields that an extension added, which may hide references */
        const char *library;
        void (*describe_more)(PyObject *object);
    } hidden;
    void (*describe_details)(void *object);
    bool has_extras; /* any of layouts, a bound, describe_more and describe_details */
} hp_type;

#define HP_RECENT_TYPES 1024
extern struct hp_recent_type {
    PyTypeObject *type;
    hp_type *facts;
} hp_recent_types[HP_RECENT_TYPES];

hp_type *hp_inspect_type(PyTypeObject *type);
void hp_types_reset(void);

/* NULL if its type is none. */
static inline hp_type *hp_type_of(PyObject *object)
{
    struct hp_recent_type *recent = &hp_recent_types[((uintptr_t)Py_TYPE(object) >> 4) % HP_RECENT_TYPES];
    if (hp_unlikely(recent->type != Py_TYPE(object)))
        *recent = (struct hp_recent_type){Py_TYPE(object), hp_inspect_type(Py_TYPE(object))};
    return recent->facts;
}

/* objects.c */
void hp_describe(PyObject *object);
uint64_t hp_inline_size(PyObject *object, const hp_type *type);
PyObject *hp_dict_at_offset(PyObject *object); /* for a type with a tp_dictoffset, and no managed dict */
void hp_namespace(PyObject *dict, bool has_attributes, bool is_declared);

/* references.c: joins the references that have names with those that tp_traverse reports. */
void hp_references_begin(PyObject *object, hp_type *type);
void hp_keep_reference(PyObject *target, unsigned kind, uint64_t name);
void hp_references_end(void);
void hp_references_reset(void);

/* A reference that tp_traverse may report too. `target` may be NULL. */
static inline void hp_reference(PyObject *target, unsigned kind, uint64_t name)
{
    if (hp_unlikely(hp_walk.is_matching))
        hp_keep_reference(target, kind, name);
    else if (!(kind & HP_EDGE_GUESSED))
        hp_edge(target, kind, name);
}

/* containers.c */
bool hp_reach_wide_items(void); /* false if no container had any left */
void hp_describe_items(PyObject **items, Py_ssize_t count);
void hp_describe_dict(PyObject *dict);
void hp_describe_set(PyObject *set);
void hp_describe_attributes(PyObject *object);

/* code.c */
void hp_describe_type(PyTypeObject *type);
void hp_describe_module(PyObject *module);
void hp_describe_function(PyFunctionObject *function);
void hp_describe_code(PyCodeObject *code);

/* frames.c */
void hp_describe_frame_object(PyFrameObject *frame);
void hp_describe_generator(PyObject *generator);
void hp_describe_thread(PyThreadState *thread); /* once for the program's part, once for hprof's */
void hp_describe_frame_slots(_PyInterpreterFrame *frame, unsigned flags); /* added to the variables' kinds */
void hp_frames_reset(void);

/* greenlets.c */
void hp_describe_greenlet(PyObject *greenlet);

/* roots.c */
void hp_walk_from_roots(void);
bool hp_is_own_globals(PyObject *globals);
void hp_walk_interned_strings(void); /* after all else: it keeps only what nothing else does */

/* collector.c */
void hp_collector_begin(void);
void hp_walk_collector_lists(void);

void hp_keep_follower(PyObject *follower);

/* For every tracked object that is marked as reached. Most followers soon are too, and then take no room. */
static inline void hp_note_follower(PyObject *object)
{
    if (!HP_HAS_GC_LISTS)
        return;
    PyObject **place = &hp_walk.new_followers[hp_walk.followers_noted++ % HP_NEW_FOLLOWERS], *oldest = *place;
    *place = NULL;
    if (!hp_is_marked(&hp_walk.reached, oldest))
        hp_keep_follower(oldest);
    *place = (PyObject *)(hp_gc_next(hp_gc_head(object)) + 1);
}

/* slabs.c: the heaps of a free-threaded interpreter. A fault costs the rest of one segment. */
void hp_each_python_slab(void (*visit)(const hp_python_slab *slab));
void hp_each_unreached_in(const hp_python_slab *slab, void (*visit)(PyObject *object, const hp_python_slab *slab));

/* blocks.c */
void hp_blocks_begin(void);
void hp_claim_if_block(const void *start);
void hp_charge_block(const void *start); /* to the object being described, unless it is some object's own */
bool hp_is_claimed(const void *start);
void hp_suspect_number(uint64_t number);
void hp_suspect_blocks_in(PyObject *object, size_t size);
void hp_walk_unclaimed_blocks(void);
void hp_blocks_end(void);

/* A bit for each block's start, so that nearly all other addresses are dismissed at once. */
extern uint64_t hp_block_filter[(1 << HP_BLOCK_FILTER_BITS) / 64];

static inline size_t hp_block_filter_bit(const void *start)
{
    return (uintptr_t)start * UINT64_C(0x9E3779B97F4A7C15) >> (64 - HP_BLOCK_FILTER_BITS);
}

/* A reservation, which the filter does not have, starts on a page. */
static inline void hp_claim_block(const void *start)
{
    size_t bit = hp_block_filter_bit(start);
    if (hp_walk.has_blocks && hp_unlikely(hp_block_filter[bit / 64] >> bit % 64 & 1 || (uintptr_t)start % 4096 == 0))
        hp_claim_if_block(start);
}

/* Charges a buffer to the object being described. */
static inline void hp_owns(hp_buffer buffer)
{
    hp_walk.row.size += buffer.start ? buffer.size : 0;
    if (buffer.start != NULL)
        hp_claim_block(buffer.start);
}

/* pointers.c */
void hp_pointers_begin(void);
bool hp_will_follow_pointers(void);
bool hp_note_pointer(uintptr_t word); /* of the object being described; true once that is known to need reading */
void hp_follow_pointers(void);
void hp_pointers_end(void);

/* layouts.c */
void hp_find_layouts(hp_type *type);
void hp_apply_layouts(PyObject *object, const hp_type *type);
bool hp_layout_applies(PyObject *object, const hp_layout *layout);
uint64_t hp_read_field(const void *object, const hp_reading *reading);

/* bounds.c */
void hp_find_bound(hp_type *type);
void hp_describe_bound(PyObject *object, const hp_layout *layout);
void hp_bound(int64_t most, uint64_t length); /* of the object being described; below 1, `most` is no bound */

/* growths.c: of the object being described. */
void hp_describe_growths(hp_buffer table, hp_entries in_order); /* a size of 0 is unknown, and there may be no entries */
/* `neighbour` is the result for the block to the left, or NULL. */
const void *hp_describe_deque_growth(const void *block, PyObject *first_or_null, const void *neighbour);

/* Charges a container's table to it. */
static inline void hp_owns_table(hp_buffer table, hp_entries in_order)
{
    hp_owns(table);
    if (table.size > 512)
        hp_describe_growths(table, in_order);
}

/* details.c */
void hp_find_details(hp_type *type);
void hp_describe_details(PyObject *object, const hp_type *type);
void hp_details_end(void);

/* getters.c */
uint32_t hp_offset_read_by(getter function);

/* library_types.c */
typedef struct {
    const char *name;
    uint32_t offset;
    uint8_t kind;
} hp_named_offset;

typedef struct {
    const char *name;
    uint8_t unnamed_kind;
    void (*describe_more)(PyObject *object);
    hp_named_offset fields[12];
    const PyTypeObject *type; /* where the name has no module, and a namesake would be misread */
} hp_library_type;

const hp_library_type *hp_library_type_of(const PyTypeObject *type);
void hp_library_types_reset(void);

/* embedder_graph.c */
void hp_describe_embedder_graph(const hp_embedder_graph *graph);
