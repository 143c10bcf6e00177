/* Keeps up with the libraries that are loaded: patches them, and tells of new ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { HP_PATCH_MEMORY = 1, HP_REPORT_LIBRARIES = 2, HP_FOLLOW_PROCESS = 4 } hp_library_user;

/* On any thread, with or without the GIL, under the loader's lock. */
typedef void hp_library_listener(bool is_loaded, const char *path, uintptr_t address, size_t size);

/* At load, by whoever will want HP_REPORT_LIBRARIES. */
void hp_register_library_listener(hp_library_listener *listener);

/* Libraries are followed while anyone wants that. Needs the GIL, and releases it meanwhile. */
void hp_libraries_want(hp_library_user user, bool wanted);

/* Deals with what was loaded or unloaded since the last time. Waits for any dlopen in progress, so
 * call it only where dlopen could be called. It keeps errno, and what dlerror() will say. */
void hp_libraries_catch_up(void);

/* Whether the memory hooks are wanted now. */
bool hp_memory_is_patched(void);

/* A bit for each hp_family whose hooks are wanted now. */
unsigned hp_patched_families(void);
