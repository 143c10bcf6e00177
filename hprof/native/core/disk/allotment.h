/* The room that a dump has in the output folder, which it takes from the budget step by step, since nobody knows its
 * size beforehand. The file is extended to hold that room: if the writer dies, the dump ends in zeros. No malloc. */
#pragma once

#include "disk/budget.h"

typedef struct {
    const char *folder; /* borrowed */
    uint64_t bytes;     /* 0 for a dump that goes elsewhere, and so has no budget */
    hp_room_purpose purpose;
} hp_budget;

typedef struct {
    hp_budget budget;
    int fd;
    uint64_t size; /* of the file, as far as it was extended */
    uint64_t written, skipped;
    /* Once the dump was cut for the sake of the last whole one: the size that it could have in that one's place. */
    uint64_t size_as_successor;
    bool is_cut, lock_is_stuck;
    hp_budget_work work;
} hp_allotment;

void hp_allotment_begin(hp_allotment *allotment, int fd, hp_budget budget);

typedef enum {
    HP_WRITE_IT,
    HP_SKIP_IT, /* the dump is cut, but go on, to find out whether it would be whole as a successor */
    HP_STOP     /* the dump is cut */
} hp_allotted;

/* Asks for the dump's next `size` bytes, after which `spare` must be left. After HP_STOP, fewer may still fit. */
hp_allotted hp_allot(hp_allotment *allotment, uint64_t size, uint64_t spare);

/* Whether so many more bytes can be had. If not, the dump does not count as cut. */
bool hp_has_room_for(hp_allotment *allotment, uint64_t size);

/* After the last hp_allot. True if the dump is to be written again from its start, where the file now stands. */
bool hp_allotment_retry(hp_allotment *allotment);

/* Gives back what was not written. Returns whether the dump lacks anything for want of room. */
bool hp_allotment_end(hp_allotment *allotment);
