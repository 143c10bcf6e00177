/* A portion is what one site holds under one set of labels. Labels make no new sites, so however many there are,
 * they cost no line its place. The tables' lock guards all of it. */
#pragma once

#include "sampler/sites.h"

typedef struct hp_portion {
    uint64_t live_bytes;
    uint64_t saved_for, saved_bytes; /* as a site's: see peak.h */
    uint32_t site, labels;
    uint32_t next; /* in its bucket */
    /* The recorder's: where its copy is, what that says, and the most that it has said. */
    uint32_t recorded_in, recorded_at;
    uint64_t recorded_bytes, recorded_peak;
} hp_portion;

/* A portion as the dump, the recorder and Python have it. */
typedef struct {
    uint64_t stack, native, heap, labels, live_bytes, at_peak_bytes;
} hp_portion_row;

/* Item 0 is unused. Any change may move the others, and give them other indexes. */
typedef HP_ARRAY(hp_portion) hp_portion_array;
extern hp_portion_array hp_portions;

/* For a block with labels, before the process's peak is told of the change. NULL if it is in no portion. */
hp_portion *hp_portion_add(const hp_record *block, uint64_t bytes);
hp_portion *hp_portion_subtract(const hp_record *block, uint64_t bytes);

hp_portion_row hp_row_of_portion(const hp_portion *portion);
void hp_portions_clear(void);
