/* Says when, where and by whom a block was allocated. The tables' lock guards all of it. */
#pragma once

#include "sampler/allocations.h"

extern bool hp_tracks_stacks;

/* Fills in all but the id, for the calling thread. False if the block is not to be recorded after all. */
bool hp_describe_block(const hp_allocation *allocation, hp_record *block);
