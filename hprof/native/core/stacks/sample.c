#include "compat/copies.h"

#include "stacks/sample.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/counters.h"
#include "code/lifetime.h"
#include "compat/running.h"
#include "os/process.h"
#include "os/threads.h"
#include "sampler/capture.h"
#include "sampler/lock.h"
#include "sampler/thread.h"
#include "sampler/tree.h"
#include "service/service.h"
#include "stacks/copy.h"
#include "stacks/locations.h"

#define ATTEMPTS 4
#define MAX_LIST_LENGTH 65536 /* a list that changes while it is read may seem endless */
#define REMEMBERED_THREADS 1024

HP_COUNTER(taken, "stack_samples.taken")
HP_COUNTER(torn, "stack_samples.failed_changing")
HP_COUNTER(unreadable, "stack_samples.failed_unreadable")
HP_COUNTER(no_room, "stack_samples.dropped_table_full")

typedef struct {
    const PyThreadState *thread;
    pid_t id;
    uint64_t cpu_ns, time_ns;
    hp_stack_id stack;
    hp_thread_state state;
} thread_sample;

static thread_sample last_seen[REMEMBERED_THREADS];

/* The stack being taken, innermost first. */
static struct {
    struct {
        const PyCodeObject *code;
        const void *instruction;
        int bytecode;
        bool is_generator;
    } frames[HP_MAX_SAMPLE_DEPTH];
    int count;
    bool is_cut;
} path;

static bool copy_thread(hp_thread_copy *copy, const PyThreadState *thread)
{
    _Alignas(void *) char bytes[HP_THREAD_COPY_BYTES];
    if (!hp_copy_now(bytes, thread, sizeof bytes))
        return false;
    *copy = hp_thread_copy_from(bytes, thread);
    return true;
}

static bool copy_frames(const void *slot, int skipped, int depth, bool is_last_attempt)
{
    const _PyInterpreterFrame *next;
    path.count = 0;
    path.is_cut = false;
    if (!hp_copy_now(&next, slot, sizeof next))
        return false;
    for (int steps = 0; next != NULL; steps++) {
        _PyInterpreterFrame frame;
        if (steps > 4 * HP_MAX_SAMPLE_DEPTH || !hp_copy_cached(&frame, next, HP_FRAME_COPY_BYTES) ||
            frame.previous == next)
            return false;
        next = frame.previous;
        const PyCodeObject *code = hp_code_of_copy(&frame);
        bool is_generator = frame.owner == FRAME_OWNED_BY_GENERATOR;
        if (is_generator && next == NULL && !is_last_attempt) /* it may have yielded, and forgotten its caller */
            return false;
        if (code == NULL || skipped-- > 0)
            continue;
        if ((path.is_cut = path.count == depth))
            break;
        path.frames[path.count].code = code;
        path.frames[path.count].instruction = hp_instruction_pointer(&frame);
        path.frames[path.count].bytecode = hp_bytecode_number_of_copy(&frame);
        path.frames[path.count++].is_generator = is_generator;
    }
    return true;
}

/* False if the copy makes no sense. A `stack` of 0 means that the tree has no room. */
static bool name_frames(uint64_t read_at, hp_stack_id *stack, uint8_t *opcode)
{
    *stack = 0;
    for (int i = path.count; i-- > 0;) {
        const hp_code_location *location =
            hp_location_in_code(path.frames[i].code, path.frames[i].bytecode, path.frames[i].instruction, read_at);
        if (location == NULL)
            return false;
        *opcode = location->has_begun ? location->opcode : 0;
        if (!location->has_begun && !path.frames[i].is_generator)
            continue;
        unsigned flags = path.is_cut && *stack == 0 ? HP_FRAME_IS_CUT : 0;
        if ((*stack = hp_stack_child(*stack, location->function, location->file, location->line, flags)) == 0)
            break;
    }
    return true;
}

/* A thread that waits for the GIL wakes often but does next to nothing, and may then be runnable for long. */
static hp_thread_state state_without_gil(const thread_sample *now, const thread_sample *before)
{
    bool was_idle = before && before->state != HP_STATE_NATIVE &&
                    now->cpu_ns - before->cpu_ns < (now->time_ns - before->time_ns) / 50;
    return !was_idle && hp_thread_is_runnable(now->id) ? HP_STATE_NATIVE : HP_STATE_WAITING;
}

static bool is_collecting(const PyInterpreterState *interpreter)
{
    int collecting = 0;
    return hp_copy_now(&collecting, &interpreter->gc.collecting, sizeof collecting) && collecting;
}

/* False if the thread's frames changed during every attempt. `copy` is renewed for each. */
static bool read_stack(const PyThreadState *thread, hp_thread_copy *copy, int depth, bool is_caller,
                       hp_stack_id *stack, uint8_t *opcode)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t read_at = hp_code_clock();
        *opcode = 0;
        hp_copy_clear_cache();
        if (attempt > 0 && !copy_thread(copy, thread))
            return false;
        if (copy->frame_slot &&
            copy_frames(copy->frame_slot, is_caller && copy->holds_gil, depth, attempt == ATTEMPTS - 1) &&
            name_frames(read_at, stack, opcode))
            return true;
    }
    hp_count(&torn, 1);
    return false;
}

/* Fills in the stack and state. False if there is none to record. */
static bool read_thread(thread_sample *now, const thread_sample *before, hp_thread_copy *copy,
                        const hp_stack_settings *settings)
{
    bool is_caller = now->id == (pid_t)hp_calling_thread_id();
    uint8_t opcode;
    if (!read_stack(now->thread, copy, settings->depth, is_caller, &now->stack, &opcode))
        return false;
    if (!copy->holds_gil)
        now->state = state_without_gil(now, before);
    else if (is_collecting(copy->interpreter))
        now->state = HP_STATE_GC;
    else
        now->state = settings->calls_out[opcode] && !is_caller ? HP_STATE_NATIVE : HP_STATE_PYTHON;
    hp_count(&no_room, path.count > 1 && now->stack == 0);
    return now->stack != 0;
}

hp_stack_id hp_copy_stack(const PyThreadState *thread, hp_thread_copy *copy)
{
    hp_lock_tables();
    int depth = Py_MIN(hp_stack_depth, HP_MAX_SAMPLE_DEPTH);
    hp_unlock_tables();
    hp_stack_id stack;
    uint8_t opcode;
    return read_stack(thread, copy, depth, false, &stack, &opcode) ? stack : 0;
}

/* An initial-exec variable lies at the same distance from every thread's descriptor. */
bool hp_copy_thread_local(void *into, const void *own, size_t size, const hp_thread_copy *copy)
{
    return hp_copy_now(into, (const void *)(copy->thread_id + (uintptr_t)own - (uintptr_t)pthread_self()), size);
}

static bool runs_own_code(const hp_thread_copy *copy)
{
    int depth = 0;
    return copy->thread_id != (unsigned long)pthread_self() &&
           hp_copy_thread_local(&depth, &hp_own_code, sizeof depth, copy) && depth > 0;
}

static void sample_thread(const PyThreadState *thread, hp_thread_copy *copy, int64_t interpreter_id,
                          const void *settings)
{
    pid_t id = (pid_t)copy->native_thread_id;
    if (id <= 0 || hp_is_own_thread(id))
        return;
    thread_sample now = {thread, id, hp_thread_cpu_ns(id), hp_monotonic_ns(), .stack = 0};
    thread_sample *before = &last_seen[(uint64_t)(id + interpreter_id) % REMEMBERED_THREADS];
    bool is_known = before->thread == thread && before->id == id;
    if (is_known && now.cpu_ns != 0 && before->cpu_ns == now.cpu_ns) /* it has not run since */
        now = *before;
    else if (runs_own_code(copy) || !read_thread(&now, is_known ? before : NULL, copy, settings))
        return;
    *before = now;
    hp_stack_sample_add((uint32_t)id, (uint32_t)interpreter_id, now.state, now.stack);
    hp_count(&taken, 1);
}

void hp_each_python_thread(hp_thread_visitor *visit, const void *context)
{
    int steps = 0;
    for (const PyInterpreterState *each = _PyRuntime.interpreters.head; each && steps++ < MAX_LIST_LENGTH;) {
        const PyThreadState *thread;
        hp_thread_copy copy;
        int64_t id;
        if (!hp_copy_now(&id, &each->id, sizeof id) || !hp_copy_now(&thread, &each->threads.head, sizeof thread)) {
            hp_count(&unreadable, 1);
            break;
        }
        while (thread && steps++ < MAX_LIST_LENGTH && copy_thread(&copy, thread) && copy.interpreter == each) {
            const PyThreadState *next = copy.next;
            visit(thread, &copy, id, context);
            thread = next;
        }
        if (!hp_copy_now(&each, &each->next, sizeof each))
            break;
    }
}

void hp_sample_threads(const hp_stack_settings *settings)
{
    hp_each_python_thread(sample_thread, settings);
    hp_end_reading_memory();
}

void hp_forget_sampled_threads(void)
{
    memset(last_seen, 0, sizeof last_seen);
    hp_locations_free();
}
