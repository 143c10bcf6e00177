/* The process's memory against its nearest limit, for the layers beneath the guard, which measures it. */
#pragma once

#include <stdint.h>

/* A limit of 0 is unknown. */
typedef struct {
    uint64_t rss_bytes, used_bytes, limit_bytes;
    const char *limit_kind; /* "cgroup", "address_space", "data", "machine" or "config"; or NULL */
} hp_usage;

/* As of now if that takes no wait, else as last measured. Safe in hooks and in the snapshot child. */
hp_usage hp_current_usage(void);

/* At load. Until then the usage is all zero. */
void hp_register_usage_source(hp_usage (*measure)(void));
