#include "sampler/sampler.h"

#include "base/clock.h"
#include "base/counters.h"
#include "sampler/blocks.h"
#include "sampler/events.h"
#include "sampler/lock.h"
#include "sampler/sites.h"
#include "sampler/thread.h"
#include "service/service.h"

/* The buffer grows to this only while plugins fall behind. Tracking fills it a thousand times as fast. */
#define MAX_EVENTS (hp_is_tracking ? 1 << 20 : 1 << 17)
/* Each round takes the GIL from the program, so events wait for a batch or for a while. */
#define BATCH 2048
#define PATIENCE_NS (20 * HP_MILLISECOND)

HP_COUNTER(dropped, "events.dropped")

_Atomic unsigned hp_wanted_events;

static hp_event_array waiting;
static atomic_bool is_any_waiting;
static _Atomic uint64_t last_seq;

uint64_t hp_next_seq(void)
{
    return ++last_seq;
}

static uint64_t wake_pump_if_needed(void)
{
    if (is_any_waiting)
        hp_pump_wake();
    return PATIENCE_NS;
}

void hp_events_want(unsigned kinds)
{
    hp_wanted_events = kinds;
    (kinds ? hp_watcher_add : hp_watcher_remove)(wake_pump_if_needed);
}

void hp_events_add(hp_event event)
{
    event.seq = hp_next_seq();
    if (waiting.count >= MAX_EVENTS || !hp_array_reserve(waiting, 1)) {
        hp_count(&dropped, 1);
        return;
    }
    waiting.at[waiting.count++] = event;
    atomic_store_explicit(&is_any_waiting, true, memory_order_relaxed);
    if (waiting.count == BATCH)
        hp_pump_wake();
}

/* A free has the stack of its allocation, but its own time and thread. */
void hp_events_add_block(hp_event_kind kind, const hp_record *block, uintptr_t old_address)
{
    hp_events_add((hp_event){
        .id = block->id,
        .address = block->address,
        .old_address = old_address,
        .size = block->size,
        .time_ns = kind == HP_EVENT_ALLOCATION ? block->time_ns : hp_unix_ns(),
        .stack = hp_sites.at[block->site].stack,
        .interval = block->interval,
        .thread_id = hp_calling_thread_id(),
        .interpreter_id = block->interpreter_id,
        .heap = block->heap,
        .kind = (uint8_t)kind,
        .native = hp_is_native(block),
        .labels = block->labels,
    });
}

hp_event_array hp_events_take(void)
{
    hp_lock_tables();
    hp_event_array taken = waiting;
    waiting = (hp_event_array){0};
    is_any_waiting = false;
    hp_unlock_tables();
    return taken;
}

void hp_events_clear(void)
{
    hp_array_clear(waiting);
    is_any_waiting = false;
}
