/* One snapshot, from its start to its end. */
#pragma once

#include "compat/python.h"

#include "os/unforked.h"
#include "snapshot/snapshot.h"
#include "walk/heap.h"

/* What Python has given the core. The records are whole, and go into the dump as they are. */
typedef struct {
    hp_walk_options options;
    const char *records;
    size_t records_size;
    const hp_layouts *layouts;
} hp_snapshot_settings;

#define HP_KILLED_BY_FILTER ENOSYS

/* Shared with the child. */
typedef struct {
    volatile uint64_t objects;
    volatile int preparations_done;
    volatile int error;
    volatile bool has_ended;
    /* Only for a held snapshot. The parent writes the first three, and the child the others. */
    _Atomic enum { HP_HOLD, HP_WRITE, HP_GIVE_UP } order;
    volatile uint64_t max_bytes, heartbeat, cpu_ns;
    volatile bool has_begun;
} hp_job_status;

typedef struct hp_job {
    hp_snapshot_request request;
    hp_snapshot_settings settings;
    const hp_embedder_graph *embedder_graph;
    hp_unforked unforked; /* a caller that can list it without holding up other threads may; the start frees it */
    /* If set, the child calls this in place of writing at once, and the job fails rather than go without a child. */
    int (*write_later)(struct hp_job *job);

    bool can_retry; /* then it fails with EAGAIN, rather than stop a thread that is at no safe point */
    bool is_consistent;
    uint64_t time_ns;
    const void *caller_stack;
    pid_t process, caller, child; /* `child` is 0 if there is none to wait for */
    hp_job_status *status;
    bool status_is_shared;
} hp_job;

/* For hp_snapshot_now. Python replaces them while it holds the GIL. */
extern hp_snapshot_settings hp_standing_settings;

/* Returns 0 after the fork or, with `sync` or where no child can do it, when the dump is written. Only after 0
 * may the others be called, and hp_job_end must be. `standing` takes hp_standing_settings for the job's. */
int hp_job_start(hp_job *job, bool sync, bool standing);

/* Whether the child has ended. Waits for at most about `timeout_ns`. */
bool hp_job_wait(hp_job *job, uint64_t timeout_ns);

/* Kills a child that still runs. Returns 0 if the dump is whole, else an errno. */
int hp_job_end(hp_job *job);

/* records.c: writes the whole dump, and returns 0 or an errno. It needs hp_recovery_begin. */
int hp_write_dump(const hp_job *job);
