/* Whether descriptor 2 is the program's stderr, or a file that got the number because it was free.
 * No malloc and no lock, and errno is kept. What is known holds in a forked child too. */
#pragma once

#include <stdbool.h>

/* Takes what is at descriptor 2 for stderr, unless the process `had_one` at no time, or it closes on exec,
 * as every file that Python opens does. */
void hp_stderr_adopt(bool had_one);

/* Around a call by which the program puts another file there on purpose. The second is for a success. */
void hp_stderr_before_redirect(void);
void hp_stderr_after_redirect(void);

bool hp_has_stderr(void);
