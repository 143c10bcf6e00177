/* Takes a snapshot without running Python or calling malloc, from any thread: inside an allocator
 * hook (before the allocation), with or without the GIL, or on hprof's own native thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/usage.h"
#include "disk/allotment.h"
#include "os/neighbours.h"
#include "sampler/sampler.h"

typedef struct {
    int fd;             /* borrowed; open for writing */
    const char *reason; /* as in docs/internals/dump-format.md */
    hp_usage usage;
    uint64_t failed_bytes; /* the request that did not fit, or 0 */
    hp_stack_id failed_stack;
    const hp_neighbours *neighbours; /* borrowed; or NULL */
    uint64_t max_bytes; /* the dump is cut, with EFBIG, rather than grow past this; 0 for no bound */
    hp_budget budget;   /* it is cut likewise where this has no more room */
    /* The CPU time that a GIL's holder may use without yielding before it is stopped by a signal,
     * which makes the dump inconsistent. 0 for a default. */
    uint64_t patience_ns;
    bool hold_all; /* also stop the threads that run without a GIL, until the dump is whole */
    bool is_expendable; /* if memory runs out meanwhile, the kernel should kill the child first */
} hp_snapshot_request;

/* Returns when the dump is whole, with 0 or an errno. The program is paused meanwhile. The options,
 * type layouts and process facts are those that Python last gave to the core. Other callers wait. */
int hp_snapshot_now(const hp_snapshot_request *request);

/* Put these around any wait inside an allocator hook. Between them, a GIL that the caller holds counts
 * as taken by a snapshot on another thread. hp_snapshot_unpark returns once no snapshot relies on that. */
void hp_snapshot_park(void);
void hp_snapshot_unpark(void);
