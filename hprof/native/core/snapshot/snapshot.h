/* Takes a snapshot without running Python or calling malloc, from any thread: inside an allocator
 * hook (before the allocation), with or without the GIL, or on hprof's own native thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "guard/guard.h"
#include "sampler/sampler.h"

typedef struct {
    int fd;             /* borrowed; open for writing */
    const char *reason; /* as in docs/dump-format.md */
    hp_usage usage;
    uint64_t failed_bytes; /* the request that did not fit, or 0 */
    hp_stack_id failed_stack;
    uint64_t max_bytes; /* the dump is cut rather than grow past this; 0 for no bound */
} hp_snapshot_request;

/* Returns when the dump is whole, with 0 or an errno. The program is paused meanwhile. The options,
 * type layouts and process facts are those that Python last gave to the core. */
int hp_snapshot_now(const hp_snapshot_request *request);
