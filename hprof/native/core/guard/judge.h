/* Decides from a reading whether to dump, and does so. Callers hold the guard's lock. */
#pragma once

#include "guard/meter.h"

/* Who is asking. The watcher has no request. */
typedef struct {
    uint64_t request;
    uint64_t requested_before; /* by all threads since the last judgement, roughly */
    unsigned long thread;      /* the last to allocate, as pthread_self() */
} hp_occasion;

/* Follows the limits and the usage, and does nothing else. */
void hp_judge_observe(const hp_reading *reading);

/* False if the request is to be refused. */
bool hp_judge_usage(const hp_reading *reading, hp_occasion occasion);

void hp_judge_failure(const hp_reading *reading, uint64_t request);

/* How much usage may grow before there could be something to decide. */
uint64_t hp_judge_slack(const hp_reading *reading);

void hp_judge_forget(void);
