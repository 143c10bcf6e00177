/* The heap walk, as a snapshot sees it. It writes to no object, calls neither malloc nor Python, and
 * needs a heap that stands still, and hp_recovery_begin. Only one runs at a time. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

#include "format/writer.h"
#include "walk/embedder_graph.h"
#include "walk/layouts.h"

/* Takes no lock, as the heap stands still. */
#define HP_EACH_INTERPRETER_NOW(name) \
    for (PyInterpreterState *name = PyInterpreterState_Head(); name != NULL; name = name->next)

typedef struct {
    bool is_private, numeric_values, simplify, internals;
} hp_walk_options;

typedef struct {
    hp_walk_options options;
    const hp_layouts *layouts;      /* or NULL */
    const hp_embedder_graph *embedder_graph; /* or NULL */
    const void *caller_stack;       /* the innermost address in use on the stack of the thread that asked */
    bool is_partly_in_swap;         /* then a page that is read needlessly may be what the kernel kills for */
    volatile uint64_t *progress;    /* kept near the number of objects written */
} hp_walk_request;

typedef struct {
    uint64_t objects, edges;
    uint64_t tracked;    /* objects in the collector's lists */
    uint64_t crashed;    /* objects that lack edges because reading them faulted or hung */
    uint64_t unreadable; /* references that led to no object */
} hp_walk_totals;

/* Writes `names`, `types`, `objects`, `edges`, `roots` and `owners`. A failure is left in the writer. */
hp_walk_totals hp_walk_heap(hp_writer *writer, const hp_walk_request *request);

/* After a whole walk: writes `duplicates` and `columns` to its writer, unless there is no memory for that. */
void hp_write_counts(void);
uint64_t hp_most_bytes_of_counts(void);

/* The name that `threading` has for the thread, as UTF-8 of at most HP_MAX_TEXT bytes. Returns its size. */
size_t hp_thread_name(PyThreadState *thread, char *text);
