/* The core reads and writes CPython's private structs, and may run on another build than it was compiled for. */
#pragma once

#include "compat/python.h"

/* Fills in hp_found, and proves what is taken to be fixed. Nothing else in the core may run until this has
 * returned 0; otherwise it sets an ImportError, or a MemoryError. It writes to no private struct, and follows no
 * pointer that it has not checked. Needs the main interpreter's GIL, and may be repeated. */
int hp_self_test(PyObject *module);
