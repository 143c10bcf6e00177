/* Finds the objects that the collector tracks, and that no root reaches. */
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

void hp_tag_frozen(void)
{
    for (PyInterpreterState *interpreter = PyInterpreterState_Head(); interpreter != NULL; interpreter = interpreter->next)
        hp_attempt(tag_list, hp_gc_list(interpreter, HP_GC_LISTS - 1));
}

/* A dict waits for the others, one of which may own it and know how to name its values. */
static void reach_tracked(PyObject *object)
{
    if (hp_is_marked(&hp_walk.reached, object))
        return;
    if (PyDict_CheckExact(object)) {
        hp_mark(&hp_walk.left_for_last, 3, object);
        return;
    }
    hp_reach(object);
    hp_describe_stack();
}

static void reach_list(void *list)
{
    each_in_list(list, reach_tracked);
}

static void reach_if_list(void *address)
{
    PyGC_Head *list = address;
    if (hp_gc_previous(hp_gc_next(list)) == list && hp_gc_next(hp_gc_previous(list)) == list &&
        hp_is_live_object(object_after(hp_gc_next(list))))
        reach_list(list);
}

static void search_stack(void *innermost)
{
    for (uintptr_t *word = innermost; (char *)word < (char *)innermost + STACK_SEARCH_BYTES; word++) {
        void *next = hp_gc_next((PyGC_Head *)word), *previous = hp_gc_previous((PyGC_Head *)word);
        if (hp_is_address(next) && hp_is_address(previous) && next != word && ((uintptr_t)next | (uintptr_t)previous) >> 56 == 0)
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

void hp_walk_collector_lists(void)
{
    for (PyInterpreterState *interpreter = PyInterpreterState_Head(); interpreter != NULL; interpreter = interpreter->next) {
        for (int i = 0; i < HP_GC_LISTS; i++)
            hp_walk.totals.unreadable += !hp_attempt(reach_list, hp_gc_list(interpreter, i));
        if (interpreter->gc.collecting)
            hp_attempt(reach_objects_being_collected, interpreter);
    }
}
