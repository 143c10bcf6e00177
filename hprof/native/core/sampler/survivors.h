/* The survivors: the live samples that this process has allocated itself, and did not inherit. The watcher looks at
 * them once in each window, and wakes the pump only if they have changed. So an idle worker runs no Python for them. */
#pragma once

#include "compat/python.h"

extern PyMethodDef hp_survivor_methods[];
