/* The out-of-memory guard, as allocator hooks see it. Any thread may call, with or without the GIL,
 * but holding none of hprof's locks: a call may take a snapshot before it returns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Hooks call hp_guard_check at least once for this many bytes that a thread requests,
 * and before every single request of this size or more. */
#define HP_GUARD_STRIDE (1024 * 1024)

/* Before allocating `request` bytes. False means: fail this allocation (oom.action = "raise"). */
bool hp_guard_check(size_t request);

/* After an allocation failed, before the failure is returned. */
void hp_guard_allocation_failed(size_t request);

/* The process's memory as last measured. A limit of 0 is unknown. Safe in the snapshot child. */
typedef struct {
    uint64_t rss_bytes, used_bytes, limit_bytes;
    const char *limit_kind; /* "cgroup", "address_space", "data", "machine" or "config"; or NULL */
} hp_usage;

hp_usage hp_guard_usage(void);
