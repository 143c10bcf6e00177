/* What Python's calls do to the sampler's tables as a whole. Each takes the tables' lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the `sampling` record. Guarded by the GIL. */
typedef struct {
    uint32_t interval, last_interval; /* the second stays when sampling stops */
    bool native;
    int lists_collections; /* even with no plugin to take their events */
    uint64_t stack_interval_ns;
} hp_sampling_settings;
extern hp_sampling_settings hp_sampling;

void hp_tables_start_tracking(bool with_stacks);

/* Keeps a sample of the tracked blocks, as if they had been sampled at `interval`; none if that is 0. */
void hp_tables_stop_tracking(uint32_t interval);

/* Retires the blocks whose frees may have been, or will be, missed. */
void hp_tables_drop_python_blocks(void);
void hp_tables_drop_native_blocks(void);
void hp_tables_drop_followed(void); /* only the containers' tables */

/* Forgets every block, site and stack. Ids are not used again. */
void hp_tables_clear(void);

/* Brings the counters up to date: tracking can't afford an atomic addition for each block. */
void hp_tables_publish_counts(void);
