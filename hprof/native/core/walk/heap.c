/* The order of the walk, and the loop that describes what has been reached. */
#include "walk/walk.h"

struct hp_walk hp_walk;

void hp_walk_fail(int error)
{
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

static void empty_stack(void *unused)
{
    (void)unused;
    while (hp_walk.depth > 0 && hp_walk.writer->error == 0)
        hp_describe(hp_walk.stack[--hp_walk.depth]);
}

/* A fault costs what was left to say about one object. */
static void recover(void)
{
    if (hp_walk.row.address == NULL) {
        hp_walk.totals.unreadable++;
        return;
    }
    hp_walk.row.flags |= HP_IS_CRASHED;
    hp_row_end();
}

void hp_describe_stack(void)
{
    while (!hp_attempt(empty_stack, NULL))
        recover();
    if (hp_walk.writer->error)
        hp_give_up();
}

static void describe_waiting(void *object)
{
    hp_enqueue(object);
    if (hp_walk.depth >= 64) /* a few at once, so that they are fetched side by side */
        hp_describe_stack();
}

void hp_describe_reached(void)
{
    uint64_t described;
    hp_describe_stack();
    do {
        described = hp_heartbeat;
        hp_marks_drain(&hp_walk.waiting, describe_waiting);
        hp_marks_drain(&hp_walk.waiting_unaligned, describe_waiting);
        hp_describe_stack();
    } while (described != hp_heartbeat);
}

static void reach_leftover(void *object)
{
    hp_reach(object);
    hp_describe_stack();
}

static void walk(void *unused)
{
    (void)unused;
    hp_rows_open();
    hp_walk.stack = hp_scratch(HP_STACK_CAPACITY * sizeof *hp_walk.stack);
    hp_blocks_begin();
    hp_tag_frozen();
    hp_walk_from_roots();
    hp_walk_collector_lists();
    hp_describe_reached();
    for (uint64_t described = 0; described != hp_walk.objects.rows;) {
        described = hp_walk.objects.rows;
        hp_marks_drain(&hp_walk.left_for_last, reach_leftover);
        hp_describe_reached();
    }
    hp_walk_interned_strings();
    hp_walk_unclaimed_blocks();
}

hp_walk_totals hp_walk_heap(hp_writer *writer, const hp_walk_request *request)
{
    memset(&hp_walk, 0, sizeof hp_walk);
    hp_walk.request = request;
    hp_walk.options = request->options;
    hp_walk.writer = writer;
    hp_walk.reached.grain = hp_walk.waiting.grain = HP_GRAIN;
    hp_walk.waiting_unaligned.grain = hp_walk.left_for_last.grain = 3;
    bool is_whole = hp_attempt(walk, NULL);
    hp_rows_close();
    if (!is_whole && writer->error == 0)
        writer->error = EFAULT;

    hp_blocks_end();
    hp_frames_reset();
    hp_references_reset();
    hp_types_reset();
    hp_names_reset();
    hp_marks_free(&hp_walk.reached);
    hp_marks_free(&hp_walk.waiting);
    hp_marks_free(&hp_walk.waiting_unaligned);
    hp_marks_free(&hp_walk.left_for_last);
    hp_scratch_free_all();
    hp_walk.totals.objects = hp_walk.objects.rows;
    hp_walk.totals.edges = hp_walk.edges.rows;
    return hp_walk.totals;
}
