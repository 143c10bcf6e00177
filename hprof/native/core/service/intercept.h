/* Runs hprof's code around the few functions of `os` that copy or end the process. */
#pragma once

#include "compat/python.h"

/* In a forked child: the pauses that the forking thread has yet to resume. */
int hp_pauses_of_caller(void);

extern PyMethodDef hp_intercept_methods[];
