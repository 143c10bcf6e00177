/* tp_traverse knows every reference that the collector sees, but no names; fields have names, but may
 * be missing or unseen. Each reference must become exactly one edge, so the two are matched up. */
#include "walk/walk.h"

#define MAX_TRIED 4096 /* most are reported in the order in which they were named */
#define MAX_TRAVERSED (UINT64_C(1) << 30) /* a traversal that reports more goes in circles */

static struct {
    PyObject *object;
    hp_type *type;
    size_t count, next;
    uint64_t unnamed;
    /* The entries of a dict are edges already. They are reported in order: each value, then its key. */
    hp_entries entries;
    size_t entry;
    bool expects_key;
} match;

static struct named {
    PyObject *target; /* NULL once it is an edge */
    uint32_t name;
    uint8_t kind;
} *named;
static size_t capacity; /* the most that any object has had */

void hp_references_reset(void)
{
    named = NULL;
    capacity = 0;
}

void hp_references_begin(PyObject *object, hp_type *type)
{
    if (type->shape == HP_SHAPE_TYPE && !(((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE))
        return; /* traversing a static type is a fatal error */
    hp_walk.is_matching = true;
    match.object = object;
    match.type = type;
    match.count = match.next = match.unnamed = match.entry = match.expects_key = 0;
    match.entries = type->shape == HP_SHAPE_DICT ? hp_dict_entries(object) : (hp_entries){0};
}

void hp_keep_reference(PyObject *target, unsigned kind, uint64_t name)
{
    if (!hp_is_address(target))
        return;
    if (match.count == capacity) {
        named = hp_scratch_for_one_more(named, capacity, sizeof *named);
        capacity++;
    }
    named[match.count++] = (struct named){target, (uint32_t)name, (uint8_t)kind};
}

static bool is_next_entry(PyObject *target)
{
    hp_entries *entries = &match.entries;
    if (match.expects_key && target == entries->keys[(match.entry - 1) * entries->key_stride]) {
        match.expects_key = false;
        return true;
    }
    while (match.entry < entries->count && entries->values[match.entry * entries->value_stride] == NULL)
        match.entry++;
    if (match.entry == entries->count || target != entries->values[match.entry * entries->value_stride])
        return false;
    match.entry++;
    match.expects_key = entries->key_stride == 3; /* keys that are all str are not reported */
    return true;
}

static int visit(PyObject *target, void *unused)
{
    (void)unused;
    hp_heartbeat++;
    if (target == NULL)
        return 0;
    for (size_t tried = 0, i = match.next; tried < Py_MIN(match.count, MAX_TRIED); tried++, i++) {
        struct named *candidate = &named[i < match.count ? i : i - match.count];
        if (candidate->target == target) {
            hp_edge(target, candidate->kind & ~(HP_EDGE_GUESSED | HP_EDGE_HIDDEN), candidate->name);
            candidate->target = NULL;
            match.next = (size_t)(candidate - named) + 1;
            return 0;
        }
    }
    if (match.entries.count > 0 && is_next_entry(target))
        return 0;
    if (match.unnamed == MAX_TRAVERSED || hp_walk.writer->error)
        hp_give_up();
    unsigned kind = match.type->unnamed_kind;
    hp_edge(target, kind, kind == HP_EDGE_ITEM ? match.unnamed : 0);
    match.unnamed++;
    return 0;
}

static void traverse(void *unused)
{
    (void)unused;
    match.type->type->tp_traverse(match.object, visit, NULL);
}

void hp_references_end(void)
{
    hp_walk.is_matching = false;
    unsigned unseen = HP_EDGE_HIDDEN;
    if (match.type->traverse_hangs || !hp_attempt(traverse, NULL)) {
        match.type->traverse_hangs |= hp_attempt_hung(); /* each further try would cost seconds */
        hp_walk.row.flags |= HP_IS_CRASHED;
        unseen = 0;
    }
    for (size_t i = 0; i < match.count; i++)
        if (!(named[i].kind & HP_EDGE_GUESSED))
            hp_edge(named[i].target, named[i].kind | unseen, named[i].name);
}
