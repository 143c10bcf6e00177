/* Each part of the core adds its own functions to the module; 0, or -1 with an exception set. */
#pragma once

#include "compat/python.h"

int hp_base_add_to(PyObject *module);
int hp_code_add_to(PyObject *module);
int hp_guard_add_to(PyObject *module);
int hp_stacks_add_to(PyObject *module);
int hp_sampler_add_to(PyObject *module);
int hp_service_add_to(PyObject *module);
int hp_snapshot_add_to(PyObject *module);
int hp_spaces_add_to(PyObject *module);
