/* Steps from a frame of the calling thread to its caller's. No malloc and no lock; errno is changed.
 *
 * libgcc's unwinder can't serve in an allocator's hook. It trusts the tables, and so crashes where assembly
 * code has moved the stack without saying so, and it calls malloc under a lock that it would need again. */
#pragma once

#include "os/readable.h"
#include "os/unwind_rule.h"

/* A frame that is in the middle of a call: where that returns to, and the registers as they will be then. */
typedef struct {
    uintptr_t pc, stack, frame;
    hp_reader reader;
} hp_unwinder;

/* The caller's own frame. */
hp_unwinder hp_unwind_from_here(void);

/* `rule` is the one at `pc - 1`. False where the stack ends, or can't be followed. */
bool hp_unwind_step(hp_unwinder *at, const hp_unwind_rule *rule);

/* Whether the instruction before `pc` is a call. It is not, at the bottom of a coroutine's or a signal
 * handler's frames, nor as a rule where a wrong table has led to some other word. */
bool hp_follows_call(uintptr_t pc);
