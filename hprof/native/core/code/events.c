#include "code/events.h"
void hp_code_library_loaded(const char *path, uintptr_t address, size_t size) { (void)path, (void)address, (void)size; }
