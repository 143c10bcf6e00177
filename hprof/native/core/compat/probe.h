/* Questions about a word that may be anything, and the self-test's search for a group of fields.
 * None can fault. The search needs the main interpreter's GIL. */
#pragma once

#include "compat/layout.h"

/* For a struct, so aligned, of a page at most. */
bool hp_probe_can_read(const void *start, size_t size);

bool hp_probe_is_object(const void *word);

/* `kind` is a flag such as Py_TPFLAGS_LIST_SUBCLASS. */
bool hp_probe_is_a(const void *word, unsigned long kind);

/* False if the main interpreter's state can't be read as far as a search may go. */
bool hp_probe_begin(PyInterpreterState *interpreter);

/* Moves the group's anchor, by ever more to either side of where the headers have it, until `is_right` agrees.
 * That may read the group's fields, but must check a pointer before it follows it. */
bool hp_probe_find(PyInterpreterState *interpreter, hp_field_group group, bool (*is_right)(PyInterpreterState *));
