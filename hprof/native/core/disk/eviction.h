/* Deletes a folder's oldest files, however many it has and however little memory is left. No malloc. */
#pragma once

#include "disk/own_files.h"

#define HP_FIRST_BATCH 8

/* Sparse files can add up to more than 64 bits hold. */
typedef unsigned __int128 hp_byte_total;

typedef struct {
    hp_file_listing files;
    hp_own_file first_batch[HP_FIRST_BATCH], tried;
    const char *spared[2]; /* names, which the caller sets */
} hp_eviction;

/* Goes on until the files take at most `most` bytes, or only spared ones and those in use are left.
 * Returns what they take then. */
hp_byte_total hp_evict_oldest(hp_eviction *work, int folder, uint64_t most);
