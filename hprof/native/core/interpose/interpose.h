/* Hooks on malloc and mmap in every loaded library. */
#pragma once

#include <stdbool.h>

/* Patches or restores the libraries' import tables. Needs the GIL, and none of hprof's locks. */
void hp_interpose(bool wanted);
