/* A collection falls to the thread whose new object takes the young count past its threshold. So before each
 * of the pump's objects the count is put back to what the program left, and just short of the threshold.
 * Without a GIL it is simpler: the pump has a count of its own, which is kept from reaching the young one. */
#include "compat/gc_trigger.h"

#include "compat/gc_totals.h"
#include "compat/gil.h"
#include "service/collector.h"

#include <stdatomic.h>

/* A program that makes no objects never collects, and its plugins' garbage must not pile up for ever. */
#define MOST_YOUNG_OBJECTS 100000
#define REQUESTS_BETWEEN_COUNTS 100000

HP_THREAD_LOCAL bool hp_collector_is_held;
static void (*alert_hooks)(void);

void hp_collector_register_hooks(void (*alert)(void))
{
    alert_hooks = alert;
}

static void hold(void)
{
    hp_collector_is_held = true;
    if (alert_hooks != NULL)
        alert_hooks();
}

#if HP_IS_FREE_THREADED
/* What the pump has made and not freed, since the last collection. A replaced pump may still add to it. */
static _Atomic Py_ssize_t kept_back, collections_before;

void hp_collector_begin_round(void)
{
    Py_ssize_t collections = 0;
    for (int generation = 0; generation < NUM_GENERATIONS; generation++)
        collections += hp_gc_totals_of(generation).collections;
    if (atomic_exchange(&collections_before, collections) != collections)
        kept_back = 0;
    if (kept_back < MOST_YOUNG_OBJECTS || !hp_collects_by_itself())
        hold();
}

void hp_collector_hold_off(void)
{
    kept_back += hp_take_count_of_thread();
}

void hp_collector_end_round(void)
{
    if (hp_collector_is_held)
        hp_collector_hold_off();
    hp_collector_is_held = false;
}
#else
static HP_THREAD_LOCAL int program_count;
static HP_THREAD_LOCAL unsigned long noted_at_switch;
static unsigned long requests; /* since the last count; guarded by the GIL */

static unsigned long gil_switches(void)
{
    return hp_gil_of(PyInterpreterState_Main())->switch_number;
}

static void note_program_count(void)
{
    program_count = hp_young_generation()->count;
    noted_at_switch = gil_switches();
    hp_unschedule_collection(); /* the program's next object makes it due again */
}

static bool has_too_many_young(void)
{
    const PyGC_Head *head = &hp_young_generation()->head, *each = head;
    for (int count = 0; count < MOST_YOUNG_OBJECTS; count++)
        if ((each = hp_gc_next(each)) == head)
            return false;
    return true;
}

void hp_collector_begin_round(void)
{
    struct gc_generation *young = hp_young_generation();
    if (requests >= REQUESTS_BETWEEN_COUNTS) {
        requests = 0;
        if (hp_collects_by_itself() && young->threshold < MOST_YOUNG_OBJECTS && has_too_many_young()) {
            young->count = young->threshold;
            return;
        }
    }
    note_program_count();
    hold();
}

void hp_collector_hold_off(void)
{
    struct gc_generation *young = hp_young_generation();
    requests++;
    if (gil_switches() != noted_at_switch)
        note_program_count();
    young->count = hp_collects_by_itself() ? Py_MIN(program_count, young->threshold - 1) : program_count;
}

void hp_collector_end_round(void)
{
    if (hp_collector_is_held && gil_switches() == noted_at_switch)
        hp_young_generation()->count = program_count;
    hp_collector_is_held = false;
}
#endif
