/* Learning of new code objects. For the main interpreter, with the GIL. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>

/* It may be given the same code again; false says that it had been. */
typedef bool hp_new_code_listener(PyCodeObject *code);

/* Once, and for good. -1 with an exception set on failure. */
int hp_watch_new_code(hp_new_code_listener *listener);
