#include "sampler/slices.h"

#include "base/clock.h"

hp_slice_array hp_closed_slices;
hp_slice_row hp_open_slice;

static uint64_t last_closed_id;
static size_t last_found; /* blocks that were made together tend to go together */

void hp_slices_begin(uint64_t last_id)
{
    last_closed_id = last_id;
    hp_open_slice = (hp_slice_row){.start_ns = hp_unix_ns(), .last_id = last_id};
}

static hp_slice_row *closed_slice_of(uint64_t id)
{
    hp_slice *slices = hp_closed_slices.at;
    if (last_found < hp_closed_slices.count && id <= slices[last_found].row.last_id &&
        (last_found == 0 || id > slices[last_found - 1].row.last_id))
        return &slices[last_found].row;
    size_t low = 0, high = hp_closed_slices.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slices[middle].row.last_id >= id)
            high = middle;
        else
            low = middle + 1;
    }
    last_found = low;
    return low < hp_closed_slices.count ? &slices[low].row : NULL;
}

void hp_slices_count(const hp_record *block, int change)
{
    hp_slice_row *slice = block->id > last_closed_id ? &hp_open_slice : closed_slice_of(block->id);
    if (slice == NULL) /* it was being resized while tracking stopped */
        return;
    slice->count += (uint64_t)change;
    slice->bytes += (uint64_t)change * block->size;
    if (block->id > slice->last_id)
        slice->last_id = block->id;
}

size_t hp_slices_update(hp_slice_row *changed)
{
    if (hp_array_reserve(hp_closed_slices, 1)) {
        hp_slice_row closed = hp_open_slice;
        closed.end_ns = hp_unix_ns();
        hp_closed_slices.at[hp_closed_slices.count++] = (hp_slice){.row = closed};
        last_closed_id = closed.last_id;
        hp_open_slice = (hp_slice_row){closed.number + 1, closed.end_ns, .last_id = closed.last_id};
    }
    size_t kept = 0, changes = 0;
    for (size_t i = 0; i < hp_closed_slices.count; i++) {
        hp_slice slice = hp_closed_slices.at[i];
        if (slice.row.count != slice.reported_count || slice.row.bytes != slice.reported_bytes)
            changed[changes++] = slice.row;
        if (slice.row.count != 0)
            hp_closed_slices.at[kept++] = (hp_slice){slice.row, slice.row.count, slice.row.bytes};
    }
    hp_closed_slices.count = kept;
    return changes;
}

void hp_slices_clear(void)
{
    hp_array_clear(hp_closed_slices);
    hp_open_slice = (hp_slice_row){0};
    last_closed_id = UINT64_MAX;
}
