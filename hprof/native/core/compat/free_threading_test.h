#pragma once

#include "compat/python.h"

/* The part of the self-test for what only a free-threaded build has. It relies on the group HP_HANDLERS, and finds
 * HP_FREE_LISTS. Returns what is not as expected, or NULL. */
const char *hp_test_free_threading(PyInterpreterState *interpreter);
