/* While tracking: how much of what each slice of time allocated is still alive.
 * A slice with no survivor is forgotten once that is reported. The tables' lock guards all of it. */
#pragma once

#include "sampler/allocations.h"
#include "sampler/array.h"

typedef struct {
    uint64_t number, start_ns, end_ns;
    uint64_t last_id; /* it has the blocks above the previous slice's */
    uint64_t count, bytes;
} hp_slice_row;

typedef struct {
    hp_slice_row row;
    uint64_t reported_count, reported_bytes;
} hp_slice;

typedef HP_ARRAY(hp_slice) hp_slice_array;
extern hp_slice_array hp_closed_slices;
extern hp_slice_row hp_open_slice;

void hp_slices_begin(uint64_t last_id);

/* `change` is 1 or -1. */
void hp_slices_count(const hp_record *block, int change);

/* Closes the open slice, and copies out those that changed since the last call. `changed` needs room for
 * one more than the closed slices. Returns how many there are. */
size_t hp_slices_update(hp_slice_row *changed);

void hp_slices_clear(void);
