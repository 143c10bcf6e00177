/* Counts the objects in the collector's lists. Following the longest would read most of the heap a
 * second time, so all are followed in step, and the one that is left gets the rest of the total. */
#include "compat/objects.h"

#include "spaces/measurement.h"
#include "walk/recover.h"

#define MAX_LISTS (16 * HP_GC_LISTS)
#define CHEAP_STEPS 50000
#define STEPS_AT_ONCE 256

typedef struct {
    PyGC_Head *head, *at;
    hp_space *space;
} list;

/* False at the list's end. */
static bool follow(list *each)
{
    for (int step = 0; step < STEPS_AT_ONCE && each->at != each->head; step++) {
        each->at = hp_gc_next(each->at);
        each->space->blocks++;
    }
    hp_heartbeat++;
    return each->at != each->head;
}

static void count(void *context)
{
    static const char *const names[] = {"gc/generation 0", "gc/generation 1", "gc/generation 2", "gc/frozen"};
    uint64_t tracked = *(uint64_t *)context, counted = 0;
    list lists[MAX_LISTS];
    int open = 0;
    PyInterpreterState *interpreter = PyInterpreterState_Head();
    for (; interpreter != NULL; interpreter = interpreter->next) {
        for (int i = 0; i < HP_GC_LISTS; i++) {
            PyGC_Head *head = hp_gc_list(interpreter, i);
            list each = {head, hp_gc_next(head), hp_interpreter_space(interpreter->id, names[i])};
            each.space->knows_blocks = true;
            if (open < MAX_LISTS) {
                lists[open++] = each;
                continue;
            }
            while (follow(&each) && each.space->blocks <= tracked) {
            }
            counted += each.space->blocks;
        }
    }
    for (uint64_t steps = 0; open > 1 || (open == 1 && steps < CHEAP_STEPS); steps += STEPS_AT_ONCE) {
        if (steps > tracked + CHEAP_STEPS) /* a stopped thread left a loop */
            hp_give_up();
        for (int i = open; i-- > 0;) {
            if (!follow(&lists[i])) {
                counted += lists[i].space->blocks;
                lists[i] = lists[--open];
            }
        }
    }
    if (open == 1 && tracked > counted + lists[0].space->blocks)
        lists[0].space->blocks = tracked - counted;
}

bool hp_count_generations(uint64_t tracked)
{
    if (!HP_HAS_GC_LISTS) { /* nor generations */
        hp_space *space = hp_interpreter_space(0, "gc/tracked");
        space->knows_blocks = true;
        space->blocks = tracked;
        return true;
    }
    return hp_attempt(count, &tracked);
}
