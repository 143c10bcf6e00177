/* Turns a thread's frames into a node of the stack tree. */
#pragma once

#include "sampler/sampler.h"

#include "sampler/allocations.h"

/* The most Python frames in an allocation's stack. Guarded by the tables' lock. */
extern int hp_stack_depth;

/* Under the tables' lock. `thread` may be NULL, and the native frames go below its Python ones. */
hp_stack_id hp_capture(PyThreadState *thread, int depth, const hp_native_frame *frames, int frame_count);

/* Whether the last capture found the very instructions of the one before. Under the tables' lock. */
extern bool hp_capture_was_repeat;

/* Once, with the GIL, before the first capture. */
void hp_capture_prepare(void);
