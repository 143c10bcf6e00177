/* Events that wait for the pump. The buffer is bounded, and what does not fit is counted. */
#pragma once

#include "sampler/allocations.h"
#include "sampler/array.h"

typedef enum {
    HP_EVENT_ALLOCATION,
    HP_EVENT_FREE,
    HP_EVENT_MOVE,
    HP_EVENT_GC_PROLOGUE,
    HP_EVENT_GC_EPILOGUE,
} hp_event_kind;

/* engine/delivery/events.py reads this layout. A collection has its generation as `id`, the objects
 * collected as `size`, and its duration as `address`. */
typedef struct {
    uint64_t seq, id, address, old_address, size, time_ns;
    uint32_t stack, interval, thread_id, interpreter_id;
    uint16_t heap;
    uint8_t kind, native;
    uint32_t labels;
} hp_event;

typedef HP_ARRAY(hp_event) hp_event_array;

/* A bit for each kind that some plugin takes. */
extern _Atomic unsigned hp_wanted_events;

static inline bool hp_event_is_wanted(hp_event_kind kind)
{
    return atomic_load_explicit(&hp_wanted_events, memory_order_relaxed) >> kind & 1;
}

/* With the GIL. */
void hp_events_want(unsigned kinds);

/* Under the tables' lock. */
void hp_events_add(hp_event event);
void hp_events_add_block(hp_event_kind kind, const hp_record *block, uintptr_t old_address);
void hp_events_clear(void);

static inline void hp_block_event(hp_event_kind kind, const hp_record *block, uintptr_t old_address)
{
    if (hp_unlikely(hp_event_is_wanted(kind)))
        hp_events_add_block(kind, block, old_address);
}

/* Gives the caller every waiting event, to clear with hp_array_clear. Takes the lock. */
hp_event_array hp_events_take(void);
