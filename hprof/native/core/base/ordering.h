/* x86 shows other processors a thread's stores in their order. ARM does not. */
#pragma once

#include <stdatomic.h>

#include "base/sanitizers.h"

/* What was stored before this is seen before what is stored after it. It is for a later store that can't be atomic
 * itself, such as that of a hook into one of CPython's tables. */
static inline void hp_order_stores(void)
{
#if HP_HAS_THREAD_SANITIZER /* which refuses fences between threads */
    atomic_signal_fence(memory_order_release);
#else
    atomic_thread_fence(memory_order_release);
#endif
}
