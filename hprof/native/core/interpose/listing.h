/* dl_iterate_phdr, made safe beside fork. It holds a lock that glibc does not release in a forked child:
 * if another thread had it at the fork, the child's first call never returns. */
#pragma once

#include <link.h>
#include <stdbool.h>

typedef int hp_library_visitor(struct dl_phdr_info *library, size_t size, void *context);

/* Call once, before the others. */
void hp_listing_prepare(void);

/* Both give up, without a visit, in a child that inherited the lock. The first also does while a fork
 * is under way; the second waits a while for that. */
bool hp_try_each_library(hp_library_visitor *visit, void *context);
void hp_each_library(hp_library_visitor *visit, void *context);

bool hp_listing_is_stuck(void);
