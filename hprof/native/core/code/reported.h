/* The code objects whose creation was told. The tables' lock guards the set. A mark in each
 * object's extra slots would make the interpreter call other tools' destructors for it. */
#pragma once

#include <stdbool.h>

/* False if it was there already. Without memory it is not kept. */
bool hp_reported_add(const void *code);

/* False if it was not there. */
bool hp_reported_remove(const void *code);

void hp_reported_clear(void);
