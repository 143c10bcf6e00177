#pragma once

#include "compat/python.h"

/* Finds every group of compat/layout.h. Returns what was not found, or NULL. A part of the self-test. */
const char *hp_find_moved_fields(PyInterpreterState *interpreter);
