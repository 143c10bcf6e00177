/* Reads memory that another thread may be changing or unmapping. The kernel does the copying, so a bad
 * address is an error and never a fault. Pages are cached until hp_copy_clear_cache. One caller at a time, who ends
 * with hp_end_reading_memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Through the cache. */
bool hp_copy_cached(void *into, const void *address, size_t size);

/* Reads just these bytes, as they are now. */
bool hp_copy_now(void *into, const void *address, size_t size);

void hp_copy_clear_cache(void);
