/* Makes the recorder's file within the disk budget, and removes it. A forked child does so without Python, once it
 * has come of age. */
#pragma once

#include "compat/python.h"

/* Makes the file if one is wanted and missing. Safe in hooks, but not under the sampler's lock. Keeps errno. */
void hp_recorder_make_file(void);

/* Likewise, for a process that has grown. */
void hp_recorder_grew(void);

extern PyMethodDef hp_recorder_file_methods[];
