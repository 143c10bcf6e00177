/* What the hooks on mmap need besides the patched slots. */
#pragma once

#include <stdbool.h>

/* Keeps pymalloc's arenas, whose blocks are sampled one by one, from counting as mappings. Needs the GIL. */
void hp_hide_arenas(bool wanted);
