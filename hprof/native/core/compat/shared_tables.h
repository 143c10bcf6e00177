/* Without a GIL, a dict or a list that several threads use frees its old table later, when none can be reading it.
 * So no free tells whose a new table is. But the container is locked while it grows, and that does. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

typedef struct {
    void *table; /* its old one; NULL if there is no such container */
    size_t entries;
    bool is_dict;
} hp_full_container;

/* The shared dict or list that the calling thread is adding to, if it has no room. It may make system calls, and keeps
 * errno. It uses hp_stack_depth_at, so one caller at a time. */
hp_full_container hp_full_shared_container(PyThreadState *thread);
