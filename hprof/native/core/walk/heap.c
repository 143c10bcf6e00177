/* The order of the walk, and the loop that describes what has been reached. */
#include "walk/walk.h"

#include "walk/details.h"
#include "walk/duplicates.h"
#include "walk/hidden.h"

struct hp_walk hp_walk;

void hp_walk_fail(int error)
{
    hp_walk.lacks_memory |= error == ENOMEM;
    if (hp_walk.writer->error == 0)
        hp_walk.writer->error = error;
    hp_give_up();
}

void hp_overflow(PyObject *object)
{
    if ((uintptr_t)object % 16 == 0)
        hp_mark(&hp_walk.waiting, HP_GRAIN, object);
    else
        hp_mark(&hp_walk.waiting_unaligned, 3, object);
}

/* Objects pass through a short queue, so that their memory has arrived by the time that they are read. */
#define QUEUE_LENGTH 64
static struct {
    PyObject *objects[QUEUE_LENGTH];
    size_t added, taken;
} queue;

/* At half way the object itself is there, and tells where its buffer is. */
static inline void prefetch_buffer(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type == &PyDict_Type) {
        __builtin_prefetch(((PyDictObject *)object)->ma_keys);
        __builtin_prefetch((char *)((PyDictObject *)object)->ma_keys + 64);
    } else if (type == &PyList_Type)
        __builtin_prefetch(((PyListObject *)object)->ob_item);
    else if (type->tp_flags & Py_TPFLAGS_MANAGED_DICT)
        __builtin_prefetch(hp_managed_attributes(object).values);
}

static void empty_stack(void *is_after_fault)
{
    /* The fault may have come from looking ahead, which must then stop until that object has passed. */
    size_t look_ahead_from = is_after_fault ? queue.added : 0;
    const hp_writer *writer = hp_walk.writer;
    for (size_t added = queue.added, taken = queue.taken; writer->error == 0;) {
        size_t depth = hp_walk.depth;
        for (; depth > 0 && added - taken < QUEUE_LENGTH; added++) {
            PyObject *object = queue.objects[added % QUEUE_LENGTH] = hp_walk.stack[--depth];
            __builtin_prefetch((char *)object - 16);
            __builtin_prefetch((char *)object + 48);
        }
        hp_walk.depth = depth;
        queue.added = added;
        if (added == taken)
            return;
        size_t ahead = taken + QUEUE_LENGTH / 2;
        if (ahead < added && ahead >= look_ahead_from)
            prefetch_buffer(queue.objects[ahead % QUEUE_LENGTH]);
        queue.taken = taken + 1;
        hp_describe(queue.objects[taken++ % QUEUE_LENGTH]);
    }
}

/* A fault costs what was left to say about one object. */
static void recover(void)
{
    if (hp_walk.is_matching)
        hp_references_end();
    if (hp_walk.row.address == NULL) {
        hp_walk.totals.unreadable++;
        return;
    }
    hp_walk.row.flags |= HP_IS_CRASHED;
    hp_row_end();
}

void hp_describe_stack(void)
{
    for (void *is_after_fault = NULL; !hp_attempt(empty_stack, is_after_fault); is_after_fault = &queue)
        recover();
    if (hp_walk.writer->error)
        hp_give_up();
}

static void describe_waiting(void *object)
{
    hp_enqueue(object);
    if (hp_walk.depth >= 16 * QUEUE_LENGTH) /* many at once, so that they are fetched side by side */
        hp_describe_stack();
}

void hp_describe_reached(void)
{
    uint64_t described;
    hp_describe_stack();
    do {
        described = hp_heartbeat;
        while (hp_reach_wide_items())
            continue;
        hp_marks_drain(&hp_walk.waiting, describe_waiting);
        hp_marks_drain(&hp_walk.waiting_unaligned, describe_waiting);
        hp_describe_stack();
    } while (described != hp_heartbeat);
}

static void walk(void *unused)
{
    (void)unused;
    hp_rows_open();
    hp_walk.stack = hp_scratch(HP_STACK_CAPACITY * sizeof *hp_walk.stack);
    hp_duplicates_begin();
    hp_columns_begin();
    hp_blocks_begin();
    hp_collector_begin();
    hp_walk_from_roots();
    hp_holders_end_of_roots();
    hp_walk_collector_lists();
    hp_search_holders();
    hp_walk_interned_strings();
    hp_walk_unclaimed_blocks();
}

hp_walk_totals hp_walk_heap(hp_writer *writer, const hp_walk_request *request)
{
    memset(&hp_walk, 0, sizeof hp_walk);
    queue.added = queue.taken = 0;
    hp_walk.request = request;
    hp_walk.options = request->options;
    hp_walk.writer = writer;
    hp_walk.filters_edges = request->options.simplify;
    hp_walk.reached.grain = hp_walk.own.grain = hp_walk.waiting.grain = hp_walk.followers.grain = HP_GRAIN;
    hp_walk.waiting_unaligned.grain = hp_walk.unreached.grain = hp_walk.left_for_last.grain = 3;
    bool is_whole = hp_attempt(walk, NULL);
    hp_details_end();
    hp_rows_close();
    if (!is_whole && writer->error == 0)
        writer->error = EFAULT;

    hp_blocks_end();
    hp_holders_reset();
    hp_frames_reset();
    hp_references_reset();
    hp_types_reset();
    hp_library_types_reset();
    hp_names_reset();
    hp_marks_free(&hp_walk.reached);
    hp_marks_free(&hp_walk.own);
    hp_marks_free(&hp_walk.waiting);
    hp_marks_free(&hp_walk.waiting_unaligned);
    hp_marks_free(&hp_walk.followers);
    hp_marks_free(&hp_walk.unreached);
    hp_marks_free(&hp_walk.left_for_last);
    hp_scratch_free_all();
    hp_walk.totals.objects = hp_walk.objects.rows;
    hp_walk.totals.edges = hp_walk.edges.rows;
    return hp_walk.totals;
}

void hp_write_counts(void)
{
    hp_write_duplicates();
    hp_write_columns();
}

uint64_t hp_most_bytes_of_counts(void)
{
    return hp_most_bytes_of_duplicates() + hp_most_bytes_of_columns();
}
