/* Memory that a fork leaves out: what a library has marked with MADV_DONTFORK or MADV_WIPEONFORK. Marks cover whole
 * pages, so marking a buffer from malloc takes its neighbours too. Lifting them for a moment would be seen by the
 * program's own forks and devices, so a child gets a copy. No malloc. */
#pragma once

#include "os/spans.h"

/* All zero is a valid start. */
typedef struct {
    hp_spans spans;
    bool is_listed;
    char *copy; /* owned: the spans, one after another */
    size_t size;
} hp_unforked;

/* Takes about as long as a fork, but needs no pause. Does nothing the second time. */
void hp_unforked_list(hp_unforked *unforked);

/* Just before the fork. False if there is too much of it, or it can't be copied. */
bool hp_unforked_copy(hp_unforked *unforked);

/* In the child, before it touches the heap. `unforked` must not lie in the heap itself. */
void hp_unforked_restore(hp_unforked *unforked);

void hp_unforked_free(hp_unforked *unforked);
