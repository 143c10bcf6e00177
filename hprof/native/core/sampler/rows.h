/* A sample as the dump and Python have it. Under the tables' lock. */
#pragma once

#include "sampler/sites.h"

#include "sampler/blocks.h"
#include "sampler/history.h"

typedef struct {
    uint64_t kind, time_ns, thread_id, interpreter_id, state, stack, id, heap, address, size, interval, labels;
} hp_sample_row;

static inline hp_sample_row hp_row_of_block(const hp_record *block)
{
    return (hp_sample_row){
        .kind = hp_is_native(block) ? HP_SAMPLE_NATIVE : HP_SAMPLE_OBJECT,
        .time_ns = block->time_ns,
        .thread_id = block->thread_id,
        .interpreter_id = block->interpreter_id,
        .state = block->state,
        .stack = hp_sites.at[block->site].stack,
        .id = block->id,
        .heap = block->heap,
        .address = block->address,
        .size = block->size,
        .interval = block->interval,
        .labels = block->labels,
    };
}

static inline hp_sample_row hp_row_of_stack_sample(const hp_stack_sample *sample)
{
    return (hp_sample_row){
        .kind = HP_SAMPLE_STACK,
        .time_ns = sample->time_ns,
        .thread_id = sample->thread_id,
        .interpreter_id = sample->interpreter_id,
        .state = sample->state,
        .stack = sample->stack,
    };
}
