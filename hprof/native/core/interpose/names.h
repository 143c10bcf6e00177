/* Names native code without the loader's help, whose dladdr takes a lock that hooks must not wait for. */
#pragma once

#include "os/elf.h"
#include "sampler/allocations.h"

/* Fills in the function and library for a return address in `image`, which may be NULL. The texts last for
 * ever. A function without a symbol is named by its offset in the library. One caller at a time. */
void hp_name_frame(hp_native_frame *frame, const hp_image *image);
