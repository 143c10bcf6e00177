/* The address ranges of some of this process's mappings, as they were when they were listed. No malloc. */
#pragma once

#include <stddef.h>

#include "os/mappings.h"

typedef struct {
    uintptr_t start, end;
} hp_span;

/* Ascending, with neighbours joined. All zero is an empty list. */
typedef struct {
    hp_span *each; /* owned */
    size_t count, capacity;
} hp_spans;

/* Fills an empty list. False if it may lack some. `with_usage` is as for hp_each_mapping. */
bool hp_list_spans(hp_spans *spans, bool with_usage, bool (*is_wanted)(const hp_mapping *mapping));

/* NULL if none holds the address. */
const hp_span *hp_span_at(const hp_spans *spans, uintptr_t address);

void hp_spans_free(hp_spans *spans);
