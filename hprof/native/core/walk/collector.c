/* Finds the objects that the collector tracks, and that no root reaches.
 *
 * Following its lists would read most of the heap a second time, in a bad order. Instead, each object
 * that is described notes its follower in the list: those never reached begin the stretches that are left.
 * Without a GIL there are no lists, but such objects have slabs of their own. */
#include "walk/walk.h"

#include "compat/frame_slots.h"

#define STACK_SEARCH_BYTES (512 * 1024)

static PyObject *object_after(PyGC_Head *head)
{
    return (PyObject *)(head + 1);
}

/* A thread that was stopped while it changed the list may have left a loop: the two pointers then meet. */
static void each_in_list(PyGC_Head *list, void (*visit)(PyObject *object))
{
    PyGC_Head *landmark = list;
    uint64_t steps = 0;
    for (PyGC_Head *head = hp_gc_next(list); head != list && head != landmark; head = hp_gc_next(head)) {
        visit(object_after(head));
        steps++;
        if ((steps & (steps - 1)) == 0)
            landmark = head;
        hp_heartbeat++;
    }
}

static void tag_as_frozen(PyObject *object)
{
    hp_tag(object, HP_TAG_FROZEN);
    hp_walk.has_frozen = true;
}

static void tag_list(void *list)
{
    each_in_list(list, tag_as_frozen);
}

void hp_collector_begin(void)
{
    hp_forget_free_blocks();
    if (!HP_HAS_GC_LISTS)
        return;
    HP_EACH_INTERPRETER_NOW(interpreter) {
        for (int i = 0; i < HP_GC_LISTS; i++)
            hp_tag(object_after(hp_gc_list(interpreter, i)), 0); /* a list's head is no object */
        for (int i = 0; i < HP_GC_LISTS; i++)
            hp_note_follower(object_after(hp_gc_list(interpreter, i)));
        hp_attempt(tag_list, hp_gc_list(interpreter, HP_GC_LISTS - 1));
    }
}

/* It may be NULL. */
void hp_keep_follower(PyObject *follower)
{
    if ((uintptr_t)follower % 16 != 0)
        hp_mark(&hp_walk.left_for_last, 3, follower);
    else if (follower != NULL)
        hp_mark(&hp_walk.followers, HP_GRAIN, follower);
}

static void keep_new_followers(void)
{
    for (PyObject **each = hp_walk.new_followers; each < hp_walk.new_followers + HP_NEW_FOLLOWERS; *each++ = NULL)
        if (!hp_is_marked(&hp_walk.reached, *each))
            hp_keep_follower(*each);
}

static void mark_stretch(void *object)
{
    for (; !hp_is_marked(&hp_walk.reached, object) && hp_mark(&hp_walk.unreached, 3, object); hp_heartbeat++)
        object = object_after(hp_gc_next(hp_gc_head(object)));
}

/* A whole stretch at once: the sets are drained by address, which would take a round for each step backwards. */
static void find_stretch(void *follower)
{
    if (!hp_is_marked(&hp_walk.reached, follower))
        hp_walk.totals.unreadable += !hp_attempt(mark_stretch, follower);
}

/* A dict waits for the others, one of which may own it and know how to name its values.
 * What is no live object is passed over: one that is being freed, or the head of a list on the C stack. */
static void reach_unreached(void *object)
{
    if (hp_is_marked(&hp_walk.reached, object))
        return;
    hp_heartbeat++;
    if (!hp_is_live_object(object))
        return;
    if (PyDict_CheckExact(object)) {
        hp_mark(&hp_walk.left_for_last, 3, object);
        return;
    }
    hp_reach(object);
    hp_describe_stack();
}

static void reach_leftover(void *object)
{
    if (!hp_is_marked(&hp_walk.reached, object) && hp_is_live_object(object)) {
        hp_reach(object);
        hp_describe_stack();
    }
}

static void reach_if_list(void *address)
{
    PyGC_Head *list = address;
    if (hp_gc_previous(hp_gc_next(list)) == list && hp_gc_next(hp_gc_previous(list)) == list &&
        hp_is_live_object(object_after(hp_gc_next(list))))
        hp_note_follower(object_after(list));
}

static void search_stack(void *innermost)
{
    for (uintptr_t *word = innermost; (char *)word < (char *)innermost + STACK_SEARCH_BYTES; word++) {
        void *next = hp_gc_next((PyGC_Head *)word), *previous = hp_gc_previous((PyGC_Head *)word);
        if (hp_is_address(next) && hp_is_address(previous) && next != word &&
            ((uintptr_t)next | (uintptr_t)previous) >> 56 == 0)
            hp_attempt(reach_if_list, word);
    }
}

/* While finalizers run, the objects being collected are in lists whose heads are on the C stack. */
static void reach_objects_being_collected(void *interpreter)
{
    hp_attempt(search_stack, (void *)hp_walk.request->caller_stack);
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter); thread != NULL; thread = thread->next)
        if (hp_innermost_entry(thread) != NULL)
            hp_attempt(search_stack, (void *)hp_innermost_entry(thread));
}

static void mark_if_tracked(PyObject *object, const hp_python_slab *Py_UNUSED(slab))
{
    if (hp_is_tracked(object))
        hp_mark(&hp_walk.unreached, 3, object);
}

static void search_slab(const hp_python_slab *slab)
{
    if (slab->has_containers)
        hp_each_unreached_in(slab, mark_if_tracked);
}

void hp_walk_collector_lists(void)
{
    hp_each_python_slab(search_slab);
    HP_EACH_INTERPRETER_NOW(interpreter)
        if (HP_HAS_GC_LISTS && interpreter->gc.collecting)
            hp_attempt(reach_objects_being_collected, interpreter);
    for (uint64_t described = 0; described != hp_walk.objects.rows;) {
        described = hp_walk.objects.rows;
        keep_new_followers();
        hp_marks_drain(&hp_walk.followers, find_stretch);
        hp_marks_drain(&hp_walk.unreached, reach_unreached);
        hp_describe_reached();
        if (described == hp_walk.objects.rows)
            hp_marks_drain(&hp_walk.left_for_last, reach_leftover);
        hp_describe_reached();
    }
}
