/* What the sampler keeps for each thread besides its countdown. */
#pragma once

#include <stdint.h>

#include "base/self.h"
#include "os/threads.h"

extern HP_THREAD_LOCAL uint32_t hp_cached_thread_id;

static inline uint32_t hp_calling_thread_id(void)
{
    if (hp_unlikely(hp_cached_thread_id == 0))
        hp_cached_thread_id = (uint32_t)hp_kernel_thread_id();
    return hp_cached_thread_id;
}

/* In a forked child: the thread has a new id, and must not repeat its parent's draws. */
void hp_thread_is_new_process(void);
