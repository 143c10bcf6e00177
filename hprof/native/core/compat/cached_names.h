#pragma once

#include "compat/python.h"

/* CPython's cache of attributes keeps names that no object refers to, and files them by address. A sampled name has an
 * unusual address, so it outlasts the others there, and a few would pass for a large leak. Freeing them runs no code. */
static inline void hp_drop_cached_names(void)
{
    PyType_ClearCache();
}
