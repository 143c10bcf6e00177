/* The Python functions for the layers beneath compat/, which know nothing of Python. */
#pragma once

#include "compat/python.h"

/* 0, or -1 with an exception set. */
int hp_base_add_to(PyObject *module);
int hp_files_add_to(PyObject *module);
