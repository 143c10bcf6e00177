#include "sampler/free_lists.h"
void hp_free_lists_disable(void) {}
void hp_free_lists_enable(void) {}
