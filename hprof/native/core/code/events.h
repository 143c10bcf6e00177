/* Code events, as the rest of the core sees them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Any thread may call, with or without the GIL. */
void hp_code_library_changed(bool is_loaded, const char *path, uintptr_t address, size_t size);
