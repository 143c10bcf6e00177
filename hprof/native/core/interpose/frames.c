/* libgcc unwinds a path the first time. What it finds is kept for each return address: the name, and
 * the size of the frame. With those sizes, the same path is later walked by a few loads. */
#include "interpose/frames.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unwind.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/pages.h"
#include "base/sanitizers.h"
#include "interpose/imports.h"
#include "interpose/names.h"
#include "os/loader.h"
#include "sampler/countdown.h"

#define MAX_FRAMES 32
#define MAX_INTERPRETER_FRAMES 6
#define KNOWN_FRAMES 4096 /* a power of two */
#define PATIENCE_NS (200 * HP_MILLISECOND)
#define LOADER_PATIENCE_NS (5 * HP_MILLISECOND)

/* A frame may be smaller next time, so a large size could lead off the stack. */
#define LARGEST_FRAME 8192
enum { SIZE_UNKNOWN = 0, SIZE_VARIES = -1, OUTERMOST = -2 };

/* Only there is a return address always the word below the caller's stack pointer. */
#if defined(__x86_64__)
#define CAN_WALK_BY_SIZE true
#else
#define CAN_WALK_BY_SIZE false
#endif

HP_COUNTER(failed_stacks, "native.stacks_failed")

typedef struct {
    hp_native_frame frame;
    int32_t size; /* from this frame's stack pointer to its caller's */
    bool runs_bytecode;
} known_frame;

/* Guards `known_frames` and the names. Every wait for it is bounded: its holder may be stopped for a snapshot. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static known_frame *known_frames; /* owned; open addressing by return address */
static size_t known_count;
static atomic_bool known_are_stale;

static __typeof__(_Unwind_Backtrace) *unwind;
static __typeof__(_Unwind_GetIP) *pc_of;
static __typeof__(_Unwind_GetCFA) *stack_of;

static bool take_lock(void)
{
    if (pthread_mutex_trylock(&lock) == 0)
        return true;
    uint64_t deadline = hp_unix_ns() + PATIENCE_NS;
    struct timespec until = {(time_t)(deadline / HP_SECOND), (long)(deadline % HP_SECOND)};
    return pthread_mutex_timedlock(&lock, &until) == 0;
}

static HP_THREAD_LOCAL bool fork_holds_lock;

static void before_fork(void)
{
    fork_holds_lock = take_lock();
}

static void after_fork_in_parent(void)
{
    if (fork_holds_lock)
        pthread_mutex_unlock(&lock);
    fork_holds_lock = false;
}

static void after_fork_in_child(void)
{
    if (!fork_holds_lock) /* the tables may be half changed */
        known_frames = NULL;
    pthread_mutex_init(&lock, NULL);
    fork_holds_lock = false;
}

static _Unwind_Reason_Code stop_at_once(struct _Unwind_Context *context, void *unused)
{
    (void)context, (void)unused;
    return _URC_END_OF_STACK;
}

void hp_frames_prepare(void)
{
    known_frames = hp_pages_map(KNOWN_FRAMES * sizeof(known_frame));
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    void *libgcc = dlopen("libgcc_s.so.1", RTLD_NOW);
    if (libgcc && (*(void **)&pc_of = dlsym(libgcc, "_Unwind_GetIP")) &&
        (*(void **)&stack_of = dlsym(libgcc, "_Unwind_GetCFA")) &&
        (*(void **)&unwind = dlsym(libgcc, "_Unwind_Backtrace")))
        unwind(stop_at_once, NULL); /* it sets itself up on first use */
    dlerror();
}

void hp_frames_forget(void)
{
    known_are_stale = true;
}

/* What is known of `pc`, or the empty slot where it would go. */
static known_frame *slot_for(uintptr_t pc)
{
    size_t index = pc * UINT64_C(0x9E3779B97F4A7C15) >> 40;
    while (known_frames[index % KNOWN_FRAMES].frame.pc && known_frames[index % KNOWN_FRAMES].frame.pc != (void *)pc)
        index++;
    return &known_frames[index % KNOWN_FRAMES];
}

static known_frame *learn(uintptr_t pc)
{
    known_frame *known = slot_for(pc);
    if (known->frame.pc == NULL) {
        *known = (known_frame){.frame.pc = (void *)pc};
        hp_name_frame(&known->frame);
        known->runs_bytecode = strncmp(known->frame.function, "_PyEval_", 8) == 0 ||
                               strncmp(known->frame.function, "_TAIL_CALL_", 11) == 0;
        known_count++;
    }
    return known;
}

typedef struct {
    hp_native_frame frames[MAX_FRAMES];
    int count;
    hp_call_site start;
    known_frame *previous; /* while unwinding, with its stack pointer */
    uintptr_t previous_stack;
    bool is_whole;
} trace;

static bool is_interpreter(const hp_native_frame *frame)
{
    return hp_range_has(hp_interpreter_code, (uintptr_t)frame->pc);
}

/* False when the trace is whole. It ends where the interpreter called in: the Python stack says the rest. */
static bool add_frame(trace *path, const known_frame *next)
{
    if (path->count > 0 && is_interpreter(&next->frame)) {
        bool is_call_out = !is_interpreter(&path->frames[path->count - 1]);
        if (is_call_out || next->runs_bytecode || path->count >= MAX_INTERPRETER_FRAMES)
            return false;
    }
    path->frames[path->count++] = next->frame;
    return path->count < MAX_FRAMES;
}

HP_READS_ANY_MEMORY
static bool walk_by_size(trace *path)
{
    for (hp_call_site at = path->start; at.pc != 0; at.pc = ((const uintptr_t *)at.stack)[-1]) {
        const known_frame *known = slot_for(at.pc);
        if (known->frame.pc == NULL)
            return false;
        if (!add_frame(path, known) || known->size == OUTERMOST)
            return true;
        if (known->size <= 0)
            return false;
        at.stack += (uintptr_t)known->size;
    }
    return false;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument)
{
    trace *path = argument;
    uintptr_t pc = pc_of(context), stack = stack_of(context);
    if (path->previous == NULL && pc != path->start.pc) /* still in hprof */
        return _URC_NO_REASON;
    if (pc == 0)
        return _URC_END_OF_STACK;
    if (path->previous != NULL) {
        uintptr_t size = stack - path->previous_stack;
        bool is_steady = path->previous->size == SIZE_UNKNOWN || path->previous->size == (int32_t)size;
        path->previous->size = is_steady && size <= LARGEST_FRAME ? (int32_t)size : SIZE_VARIES;
    }
    path->previous = learn(pc);
    path->previous_stack = stack;
    path->is_whole = !add_frame(path, path->previous);
    return path->is_whole ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Many builds of libgcc take the loader's lock. In here it is this thread's already. */
static int unwind_once(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)library, (void)size;
    unwind(visit_frame, path);
    return 1;
}

static void take_frames(trace *path)
{
    bool is_stale = known_are_stale && atomic_exchange(&known_are_stale, false);
    if (is_stale)
        hp_forget_code_addresses();
    if (is_stale || known_count + MAX_FRAMES > KNOWN_FRAMES * 3 / 4) {
        memset(known_frames, 0, KNOWN_FRAMES * sizeof(known_frame));
        known_count = 0;
    }
    if (CAN_WALK_BY_SIZE && walk_by_size(path))
        return;
    path->count = 0;
    if (unwind != NULL)
        hp_each_library(unwind_once, path, LOADER_PATIENCE_NS);
    if (path->previous == NULL) {
        hp_count(&failed_stacks, 1);
        add_frame(path, learn(path->start.pc));
    } else if (!path->is_whole && path->previous->size == SIZE_UNKNOWN) {
        path->previous->size = OUTERMOST;
    }
}

void hp_note_native(hp_allocation *sample, const hp_resize *resize, hp_call_site caller)
{
    int saved_errno = errno, cancel_state;
    uint64_t outer = hp_nest();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* malloc is no cancellation point */
    trace path;
    path.count = 0, path.start = caller, path.previous = NULL, path.is_whole = false;
    if (known_frames != NULL && !fork_holds_lock && take_lock()) {
        take_frames(&path);
        pthread_mutex_unlock(&lock);
    } else {
        hp_count(&failed_stacks, 1);
    }
    pthread_setcancelstate(cancel_state, NULL);
    hp_unnest(outer);
    sample->frames = path.frames;
    sample->frame_count = path.count;
    if (resize)
        hp_resize_end(resize, sample);
    else
        hp_note_allocation(sample);
    sample->frames = NULL;
    errno = saved_errno;
}
