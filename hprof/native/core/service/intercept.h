/* Runs hprof's code around the few functions of `os` that copy or end the process. */
#pragma once

#include "compat/python.h"

extern PyMethodDef hp_intercept_methods[];
