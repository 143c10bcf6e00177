/* Adds the stack sampler's functions to the Python module. */
#pragma once

#include "compat/python.h"

/* 0, or -1 with an exception set. */
int hp_stacks_add_to(PyObject *module);
