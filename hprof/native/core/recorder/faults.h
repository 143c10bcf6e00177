/* If the file is cut short, or a copy-on-write disk is full, touching its mapping raises SIGBUS. So the
 * kernel is asked first, which reports that as an error. Only where it can't be (before Linux 5.14) is a
 * signal handler set, which turns the mapping into plain memory. Call these under the sampler's lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* For one mapping at a time; NULL for none. */
void hp_faults_guard(void *mapping, size_t size);

/* Ask just before touching. After the first false, every answer is false. Keeps errno. */
bool hp_faults_allow(const void *start, size_t size);
