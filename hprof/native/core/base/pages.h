/* hprof's own memory: zeroed pages straight from the kernel, unseen by any allocator or hook.
 * Safe in hooks and in the snapshot child. None of these changes errno. */
#pragma once

#include <stddef.h>

/* NULL when the kernel refuses. The caller owns the pages and remembers their size. */
void *hp_pages_map(size_t size);

/* May move the pages. NULL when the kernel refuses, and then `pages` is still valid. */
void *hp_pages_resize(void *pages, size_t old_size, size_t new_size);

void hp_pages_unmap(void *pages, size_t size);

/* Runs `clear` with hp_pages_unmap doing nothing: for owners whose addresses and sizes can't be trusted.
 * Only while the process has one thread. */
void hp_pages_abandon(void (*clear)(void));

/* Visits what is mapped now. Lock-free: a range that another thread is changing may be left out. */
void hp_pages_each(void (*visit)(void *pages, size_t size, void *context), void *context);
