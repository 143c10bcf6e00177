/* dl_iterate_phdr without the risk of waiting for ever. Its lock may be held by a thread whose callback
 * wants the GIL, and glibc does not release it in a forked child. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef int hp_library_visitor(struct dl_phdr_info *library, size_t size, void *context);

/* Call once, before the others. */
void hp_listing_prepare(void);

/* False, without a visit, if the lock stayed taken or a fork stayed under way. A fork waits for the visits. */
bool hp_each_library(hp_library_visitor *visit, void *context, uint64_t patience_ns);
