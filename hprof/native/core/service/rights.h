/* Keeps the rights of hprof's threads the same as the program's.
 *
 * Rights belong to a thread. So when the main thread changes its own, ours are made anew from it, and keep nothing
 * that it has dropped. glibc makes every thread repeat a setuid() and the like, and aborts if their results differ.
 *
 * Each function makes one call for the program, and returns its result with its errno. */
#pragma once

#include "os/credentials.h"

/* Calls the function that the program asked for. */
typedef long hp_real_call(const hp_system_call *call);

/* For any call that goes to the calling thread alone. */
long hp_call_for_thread(const hp_system_call *call, hp_real_call *real);

/* For one that glibc repeats. */
long hp_call_for_process(const hp_system_call *call, hp_real_call *real);

/* Whether such a call would just be passed on. */
bool hp_rights_agree(void);
