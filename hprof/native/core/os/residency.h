/* Which pages of anonymous memory are resident. mincore tells that best, but a seccomp filter may kill for it, as
 * systemd's does. Under a filter, use this only while refusals are caught: see sandbox.h. No malloc. */
#pragma once

#include "os/spans.h"

typedef struct {
    enum { HP_MINCORE_UNTRIED, HP_MINCORE_SAFE, HP_MINCORE_UNSAFE } mincore;
    int page_map;    /* owned, or -1 */
    hp_spans shared; /* a child's page map has none of these pages until it touches them */
} hp_residency;

void hp_residency_open(hp_residency *residency);
void hp_residency_close(hp_residency *residency);

/* Sets a byte for each page from `start`, which is odd if the page is resident. False if it can't tell. */
bool hp_read_residency(hp_residency *residency, uintptr_t start, size_t page_count, unsigned char *pages);
