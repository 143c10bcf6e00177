/* Python's view of the sampler's tables. */
#pragma once

#include "compat/python.h"

extern PyMethodDef hp_read_methods[];
