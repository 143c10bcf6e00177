/* The queue of code events. Any thread may add to it; nothing here calls malloc or runs Python. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum { HP_CODE_CREATED, HP_CODE_DELETED, HP_CODE_LIBRARY } hp_code_change;

void hp_code_library_loaded(const char *path, uintptr_t address, size_t size);
