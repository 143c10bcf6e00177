/* Asks glibc's dynamic loader about libraries, without the risk of waiting for ever. Its lock may be held by
 * a thread whose callback wants the GIL, and glibc does not release it in a forked child. */
#pragma once

#include "os/elf.h"

typedef int hp_library_visitor(struct dl_phdr_info *library, size_t size, void *context);

/* These three may be called at any time. The second gives the program's path where the loader lists none. */
const char *hp_program_path(void);
const char *hp_library_path(const char *listed);
uintptr_t hp_loader_address(void);

/* Call once, before the rest. */
void hp_loader_prepare(void);

/* As dl_iterate_phdr. False, without a visit, if the lock stayed taken or a fork stayed under way.
 * A fork waits for the visits. */
bool hp_each_library(hp_library_visitor *visit, void *context, uint64_t patience_ns);

/* The library that holds `address`, which must be in code that can't be unloaded meanwhile. */
bool hp_library_at(uintptr_t address, hp_image *image);

/* The loader lists a library before it has relocated it. From glibc 2.35 it can be asked which, with no lock. */
bool hp_can_tell_if_relocated(void);
bool hp_is_relocated(uintptr_t library_start);

/* Before that, there is only this: it returns once no other thread is in dlopen, however long that takes. */
void hp_wait_for_dlopen(void);
