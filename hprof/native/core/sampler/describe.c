#include "sampler/capture.h"

#include "base/clock.h"
#include "base/counters.h"
#include "compat/running.h"
#include "sampler/control.h"
#include "sampler/describe.h"
#include "sampler/labels.h"
#include "sampler/large_blocks.h"
#include "sampler/lock.h"
#include "sampler/sites.h"
#include "sampler/thread.h"

HP_COUNTER(taken, "samples.taken")
HP_COUNTER(no_site, "samples.dropped_no_memory")
HP_COUNTER(without_stack, "samples.without_stack")
HP_COUNTER(large, "samples.large")
HP_COUNTER(tracked, "tracking.allocations")

bool hp_tracks_stacks;
static uint64_t tracked_count;

/* The precise clock is a third of what a tracked block costs. So a run of blocks from one instruction shares
 * a reading for one tick of the coarse clock. That can't put a block on the wrong side of a time that the
 * program has read: the object that it got for that time came from another instruction, and ended the run. */
static inline uint64_t time_of_block(bool continues_run)
{
    static uint64_t time_ns, tick;
    uint64_t now = continues_run ? hp_read_clock(CLOCK_REALTIME_COARSE) : tick;
    if (!continues_run || now != tick) {
        tick = now;
        time_ns = hp_unix_ns();
    }
    return time_ns;
}

bool hp_describe_block(const hp_allocation *allocation, hp_record *block)
{
    if (allocation->is_tracked ? !hp_is_tracking : allocation->size == 0)
        return false;
    hp_origin origin = allocation->origin;
    bool holds_gil = origin == HP_FROM_OBJECT || origin == HP_FROM_MEM || origin == HP_FROM_EMBEDDER;
    bool is_native = origin == HP_FROM_MALLOC || origin == HP_FROM_MMAP;
    PyThreadState *thread = hp_own_thread_state(holds_gil);
    hp_stack_id stack = 0;
    if (hp_tracks_stacks || !allocation->is_tracked) {
        stack = hp_capture(thread, hp_stack_depth, allocation->frames, allocation->frame_count);
        if (hp_unlikely(stack == 0))
            hp_count(&without_stack, 1);
    }
    *block = (hp_record){
        .address = (uintptr_t)allocation->address,
        .size = allocation->size,
        .time_ns = time_of_block(allocation->is_tracked && stack != 0 && hp_capture_was_repeat),
        .site = hp_site_of(stack, is_native, allocation->heap),
        .interval = allocation->interval,
        .thread_id = hp_calling_thread_id(),
        .interpreter_id = thread ? (uint32_t)thread->interp->id : 0,
        .labels = hp_labels_of(thread),
        .heap = allocation->heap,
        .origin = (uint8_t)origin,
        .state = !holds_gil                                ? HP_STATE_NATIVE
                 : thread && thread->interp->gc.collecting ? HP_STATE_GC
                                                           : HP_STATE_PYTHON,
        .needs_free_hook = allocation->needs_free_hook,
        .is_tracked = allocation->is_tracked,
    };
    if (allocation->is_tracked) {
        tracked_count++;
    } else {
        hp_count(&taken, 1);
        block->absent = block->size >= HP_LARGE_BLOCK && origin != HP_FROM_EMBEDDER ? HP_ALL_ABSENT : 0;
        if (block->absent)
            hp_count(&large, 1);
    }
    if (hp_unlikely(block->site == 0))
        hp_count(&no_site, 1);
    return block->site != 0;
}

void hp_tables_publish_counts(void)
{
    hp_lock_tables();
    tracked.value = tracked_count;
    hp_unlock_tables();
}
