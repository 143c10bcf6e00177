/* The value of a context variable, read without the interpreter's help. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

/* Learns how contexts are laid out, and tests that. With the GIL, before the first hp_context_value.
 * 1 if they can be read, 0 if not, and -1 with an exception. */
int hp_contexts_prepare(void);

/* Borrowed, or NULL if it is not set. `thread` is the caller's own, with or without the GIL.
 *
 * Only a thread itself changes its current context or that context's variables. The variables are in an immutable
 * tree, and the interpreter stores each new tree or context before it lets go of the old one. So whatever the
 * thread is in the middle of, what is read here is whole and alive. */
PyObject *hp_context_value(const PyThreadState *thread, PyObject *variable);

/* The same, but NULL if anything but this one context can reach the value, such as a copy of it. With the GIL. */
PyObject *hp_unshared_context_value(const PyThreadState *thread, PyObject *variable);

/* Like PyContextVar_Set, but safe in a finalizer, and it starts no collection. If memory has run out it does nothing,
 * and may leave an exception. */
void hp_set_context_value(const PyThreadState *thread, PyObject *variable, PyObject *value);

/* Lets go of what that had to keep, once it is safe. This may run finalizers. */
void hp_release_replaced_contexts(const PyThreadState *thread);
