#include "base/counters.h"

#include <stddef.h>

static _Atomic(hp_counter *) first;

void hp_counter_list(hp_counter *counter)
{
    counter->next = first;
    while (!atomic_compare_exchange_weak(&first, &counter->next, counter)) {
    }
}

hp_counter *hp_first_counter(void)
{
    return first;
}
