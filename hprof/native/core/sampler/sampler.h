/* What the sampler offers the rest of the core. No call here allocates through a hooked allocator,
 * runs Python or needs the GIL. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stdint.h>

#include "format/writer.h"
#include "sampler/allocations.h"

/* A node of the stack tree, as in the dump's `stacks` table. 0 is no stack. */
typedef uint32_t hp_stack_id;

typedef enum { HP_SAMPLE_OBJECT, HP_SAMPLE_NATIVE, HP_SAMPLE_STACK } hp_sample_kind;
typedef enum { HP_STATE_PYTHON, HP_STATE_NATIVE, HP_STATE_GC, HP_STATE_WAITING } hp_thread_state;

/* A live sampled or tracked block. */
typedef struct {
    void *address;
    size_t size;
    hp_sample_kind kind;
    bool may_be_object; /* it came from the PyObject_Malloc family */
    hp_origin origin;
    uint32_t interval; /* what it was sampled at; 0 if it stands for itself */
} hp_block;

/* The Python stack of a thread that is the caller or can't run now. 0 if it can't be taken. */
hp_stack_id hp_stack_of_thread(PyThreadState *thread);

/* The calling thread's Python stack, with or without the GIL. */
hp_stack_id hp_stack_of_caller(void);

/* Maps the pages that the first stacks need, without touching them, so that one can be taken when none are left. */
void hp_make_room_for_stack(void);

/* Held across a snapshot's fork, so that the child inherits whole tables. The child calls
 * hp_sampler_release too. Between the two calls, sampling threads wait. */
void hp_sampler_hold(void);
void hp_sampler_release(void);

/* For a snapshot: only in its child, or while no other thread can change the tables. */
bool hp_block_at(const void *address, hp_block *block); /* cheap enough to ask for every object */
void hp_each_block(void (*visit)(const hp_block *block, void *context), void *context);

/* Writes `sampling`, `symbols`, `stacks`, `sites`, `samples`, `timeline`, `collections` and `slices`.
 * Stacks taken before this call, in the child too, are in what it writes. */
void hp_sampler_write(hp_writer *writer);

/* Allocator hooks stay in place while anyone wants them, also with sampling off. Needs the GIL. */
typedef enum { HP_FOR_SAMPLING = 1, HP_FOR_TRACKING = 2, HP_FOR_GUARD = 4 } hp_hook_user;
void hp_hooks_want(hp_hook_user user, bool wanted);

/* Adds a point to the memory timeline, in the recorder too. A limit of 0 is unknown. */
void hp_timeline_add(uint64_t rss_bytes, uint64_t used_bytes, uint64_t limit_bytes);

/* Keeps one sample of a thread, in a ring of the latest. Pass a stack that was taken just now. */
void hp_stack_sample_add(uint32_t thread_id, uint32_t interpreter_id, hp_thread_state state,
                         hp_stack_id stack);

/* As hp_stack_of_thread, with a depth of its own in place of the sampler's. */
hp_stack_id hp_stack_of_thread_to_depth(PyThreadState *thread, int depth);

/* The stack one frame below `parent`, for frames that were read elsewhere; `flags` are the dump's.
 * 0 when the tree has no room. Stacks keep their ids until the profiler stops. */
hp_stack_id hp_stack_child(hp_stack_id parent, const char *function, const char *file, int line,
                           unsigned flags);

/* For the `sampling` record. */
void hp_stack_sample_set_interval(uint64_t interval_ns);

/* The next number in the one order of all events. Lock-free. */
uint64_t hp_next_seq(void);
