/* Named counts of what was taken, dropped or failed. They go into every dump and report.
 * Names are "part.what", as in "events.dropped". Counting is lock-free and safe anywhere. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef struct hp_counter {
    const char *name; /* lives as long as the process */
    _Atomic uint64_t value;
    struct hp_counter *next;
} hp_counter;

/* Defines `variable` at file scope and lists it when the library loads. */
#define HP_COUNTER(variable, counter_name)                                                                   \
    static hp_counter variable = {.name = counter_name};                                                     \
    __attribute__((constructor)) static void list_##variable(void)                                           \
    {                                                                                                        \
        hp_counter_list(&variable);                                                                          \
    }

static inline void hp_count(hp_counter *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&counter->value, amount, memory_order_relaxed);
}

/* The list only grows, at its head, so it can be read at any time without a lock. */
void hp_counter_list(hp_counter *counter);
hp_counter *hp_first_counter(void);
