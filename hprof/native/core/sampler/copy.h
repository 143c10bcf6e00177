/* The sampler's part of a dump, taken without a fork, for `hprof top`. */
#pragma once

#include "compat/python.h"

extern PyMethodDef hp_copy_methods[];
