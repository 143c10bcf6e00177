/* The slots through which a loaded library reaches the functions that it imports. The library must be
 * relocated and stay loaded. No malloc and no lock. */
#pragma once

#include "os/elf.h"

typedef struct {
    const char *name;         /* of the function */
    _Atomic(void *) *address; /* in a writable segment, but perhaps in hp_read_only_pages */
    bool is_unbound;          /* the loader is to fill it in at the first call */
} hp_slot;

/* Visits the slots whose names are wanted. */
void hp_each_slot(const struct dl_phdr_info *library, const hp_image *image, bool (*is_wanted)(const char *name),
                  void (*visit)(const hp_slot *slot, void *context), void *context);

/* What the loader protected after relocating. */
hp_range hp_read_only_pages(const struct dl_phdr_info *library);
