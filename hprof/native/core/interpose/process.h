/* Follows what the program does to its process, in Python or in C, so that hprof can keep out of its way. */
#pragma once

#include "compat/python.h"

/* 0, or -1 with an exception set. */
int hp_process_add_to(PyObject *module);
