/* The sets of labels that samples carry. A set has a number, and 0 is the empty one.
 *
 * Contexts hold these numbers whether or not a profiler runs, so sets are never forgotten. They are only added,
 * with the GIL, and never move, so reading one needs no lock. hprof/labels/sets.py decides what is added. */
#pragma once

#include "compat/python.h"

#include <stdatomic.h>
#include <stdbool.h>

#define HP_LABEL_BITS 12
#define HP_MOST_LABEL_SETS (1 << HP_LABEL_BITS)

/* With the empty one. */
extern _Atomic uint32_t hp_label_set_count;

/* Each key and each value in turn, as UTF-8 that ends in a zero byte. */
const char *hp_label_set_text(uint32_t set, size_t *size);

/* 0 when there is no room. With the GIL. */
uint32_t hp_label_set_add(const char *text, size_t size);

/* The context variable whose value is the innermost open label. NULL until the first label is made. */
extern PyObject *_Atomic hp_label_variable;

uint32_t hp_labels_in_context(const PyThreadState *thread);

/* `thread` is the caller's own, or NULL. It runs no Python, touches no reference count, and needs no GIL. */
static inline uint32_t hp_labels_of(const PyThreadState *thread)
{
    bool is_any = atomic_load_explicit(&hp_label_variable, memory_order_acquire) != NULL;
    return is_any && thread ? hp_labels_in_context(thread) : 0;
}

extern PyMethodDef hp_label_methods[];
