/* Events for code that is created, moved and deleted, and for libraries. */
#pragma once

#include "compat/python.h"

/* 0, or -1 with an exception set. */
int hp_code_add_to(PyObject *module);
