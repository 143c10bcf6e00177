/* Follows the freeing of code objects, whose addresses are soon used again. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stdint.h>

/* From now on, for good. Needs the GIL. */
void hp_follow_code_lifetimes(void);

/* Advances whenever code is freed. These two are lock-free, and the second may say true wrongly. */
uint64_t hp_code_clock(void);
bool hp_code_was_freed_since(const void *code, uint64_t time);

/* If set, called with the GIL just before any code object is freed. */
extern void (*hp_before_code_is_freed)(PyCodeObject *code);
