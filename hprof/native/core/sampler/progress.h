/* Tells a line that stores again and again from one call that builds a whole container, as json.loads does.
 * While a call lasts, the variables and the value stack of its callers stay the same, word for word. */
#pragma once

#include "compat/running.h"

#define HP_PROGRESS_FRAMES 24

/* A hash of each of a thread's innermost frames, innermost first, and how many frames it has in all. */
typedef struct {
    uint32_t depth;
    uint16_t frames[HP_PROGRESS_FRAMES];
} hp_progress;

/* Only hashes the words: those above the top of a value stack are stale. */
static inline uint16_t hp_hash_of_frame(_PyInterpreterFrame *frame)
{
    const PyCodeObject *code = hp_running_code(frame);
    const uintptr_t *words = (const uintptr_t *)frame->localsplus;
    uint64_t hash = (uintptr_t)hp_running_instruction(frame);
    for (int count = code->co_nlocalsplus + code->co_stacksize, i = Py_MAX(count - 128, 0); i < count; i++)
        hash = (hash + words[i]) * UINT64_C(0x9E3779B97F4A7C15);
    return (uint16_t)(hash >> 48);
}

/* Of the calling thread. */
static inline void hp_read_progress(PyThreadState *thread, hp_progress *progress)
{
    *progress = (hp_progress){0};
    for (_PyInterpreterFrame *frame = hp_innermost_frame(thread); frame != NULL; frame = frame->previous)
        if (hp_frame_is_shown(frame) && progress->depth++ < HP_PROGRESS_FRAMES)
            progress->frames[progress->depth - 1] = hp_hash_of_frame(frame);
}

/* How many of the innermost frames of `now` are known to have run since `before`. 0 if it is all one call. */
static inline unsigned hp_frames_that_ran(const hp_progress *before, const hp_progress *now)
{
    for (uint32_t count = Py_MIN(now->depth, HP_PROGRESS_FRAMES); count > 0; count--) {
        int64_t then = (int64_t)before->depth - now->depth + count - 1;
        if (then < 0 || (then < HP_PROGRESS_FRAMES && before->frames[then] != now->frames[count - 1]))
            return count;
    }
    return 0;
}
