/* Hooks on the malloc family. Each is a short path for requests that pass, and a slow one out of line. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "interpose/frames.h"
#include "interpose/imports.h"
#include "sampler/countdown.h"

static void *(*real_malloc)(size_t);
static void *(*real_calloc)(size_t, size_t);
static void *(*real_realloc)(void *, size_t);
static void *(*real_reallocarray)(void *, size_t, size_t);
static void (*real_free)(void *);
static void (*real_free_sized)(void *, size_t);
static void (*real_free_aligned_sized)(void *, size_t, size_t);
static int (*real_posix_memalign)(void **, size_t, size_t);
static void *(*real_aligned_alloc)(size_t, size_t);
static void *(*real_memalign)(size_t, size_t);
static void *(*real_valloc)(size_t);
static void *(*real_pvalloc)(size_t);

static void *refuse(void)
{
    errno = ENOMEM;
    return NULL;
}

/* Opaque to the compiler, so that the short paths jump here and keep nothing but the size. */
static __attribute__((cold, noinline)) void *failed(size_t size)
{
    void *volatile nothing = NULL;
    if (size > 0 && errno == ENOMEM)
        hp_request_failed(size);
    return nothing;
}

static inline void *checked(void *block, size_t size)
{
    return hp_likely(block != NULL) ? block : failed(size);
}

static void *settle(void *block, size_t size, hp_decision decision, hp_call_site caller)
{
    if (block != NULL && decision.interval)
        hp_note_native(&(hp_allocation){block, size, decision.interval, .origin = HP_FROM_MALLOC}, NULL, caller);
    return checked(block, size);
}

/* Any of the functions that take one or two sizes and return a block: a spare argument does no harm. */
typedef void *allocator(size_t, size_t);

static __attribute__((noinline)) void *allocate_slowly(size_t first, size_t second, size_t size, void *real,
                                                       hp_call_site caller)
{
    hp_decision decision = hp_decide_request(size);
    if (decision.refused)
        return refuse();
    uint64_t outer = hp_nest();
    void *block = ((allocator *)real)(first, second);
    hp_unnest(outer);
    return settle(block, size, decision, caller);
}

#define ALLOCATE(real, first, second, size)                                                                  \
    (hp_request_passes(size) ? checked(((allocator *)(void *)real)(first, second), size)                     \
                             : allocate_slowly(first, second, size, (void *)real, HP_CALL_SITE))

static void *hook_malloc(size_t size)
{
    return ALLOCATE(real_malloc, size, 0, size);
}

static void *hook_calloc(size_t count, size_t each)
{
    size_t size;
    if (__builtin_mul_overflow(count, each, &size))
        return refuse();
    return ALLOCATE(real_calloc, count, each, size);
}

static void *hook_aligned_alloc(size_t alignment, size_t size)
{
    return ALLOCATE(real_aligned_alloc, alignment, size, size);
}

static void *hook_memalign(size_t alignment, size_t size)
{
    return ALLOCATE(real_memalign, alignment, size, size);
}

static void *hook_valloc(size_t size)
{
    return ALLOCATE(real_valloc, size, 0, size);
}

static void *hook_pvalloc(size_t size)
{
    return ALLOCATE(real_pvalloc, size, 0, size);
}

static int hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    hp_decision decision = hp_request_passes(size) ? (hp_decision){0} : hp_decide_request(size);
    if (decision.refused)
        return ENOMEM;
    uint64_t outer = hp_nest();
    int error = real_posix_memalign(block, alignment, size);
    hp_unnest(outer);
    if (error == 0)
        settle(*block, size, decision, HP_CALL_SITE);
    else if (error == ENOMEM)
        hp_request_failed(size);
    return error;
}

static __attribute__((noinline)) void *reallocate_slowly(void *old, size_t size, bool passes, hp_call_site caller)
{
    hp_decision decision = passes ? (hp_decision){0} : hp_decide_request(size);
    if (decision.refused)
        return refuse();
    hp_resize resize = {0};
    bool follows = old != NULL && !hp_is_nested() && hp_might_be_sampled(old);
    if (follows)
        hp_resize_begin(&resize, old);
    uint64_t outer = hp_nest();
    void *block = real_realloc(old, size);
    hp_unnest(outer);
    if (!follows)
        return settle(block, size, decision, caller);
    if (block == NULL && size > 0) /* with a size of 0, NULL means that it was freed */
        hp_resize_failed(&resize);
    else if (block == NULL || decision.interval == 0)
        hp_resize_end(&resize, NULL);
    else
        hp_note_native(&(hp_allocation){block, size, decision.interval, .origin = HP_FROM_MALLOC}, &resize, caller);
    return checked(block, size);
}

static inline __attribute__((always_inline)) void *reallocate(void *old, size_t size)
{
    bool passes = hp_request_passes(size);
    if (passes && hp_likely(!hp_might_be_sampled(old)))
        return checked(real_realloc(old, size), size);
    return reallocate_slowly(old, size, passes, HP_CALL_SITE);
}

static void *hook_realloc(void *old, size_t size)
{
    return reallocate(old, size);
}

/* Never the real one: libc's calls realloc through a slot that is patched too. */
static void *hook_reallocarray(void *old, size_t count, size_t each)
{
    size_t size;
    return __builtin_mul_overflow(count, each, &size) ? refuse() : reallocate(old, size);
}

static inline void before_free(void *block)
{
    if (hp_unlikely(hp_might_be_sampled(block)))
        hp_note_free(block);
}

static void hook_free(void *block)
{
    before_free(block);
    real_free(block);
}

static void hook_free_sized(void *block, size_t size)
{
    before_free(block);
    real_free_sized(block, size);
}

static void hook_free_aligned_sized(void *block, size_t alignment, size_t size)
{
    before_free(block);
    real_free_aligned_sized(block, alignment, size);
}

/* `new` may throw, so nothing is nested around it. It is the allocator's own, which is not patched.
 * It can't be refused either: only the real one can throw. */
static void *new_slowly(size_t size, size_t second, size_t third, void *real, hp_call_site caller)
{
    hp_decision decision = hp_decide_request(size);
    return settle(((void *(*)(size_t, size_t, size_t))real)(size, second, third), size, decision, caller);
}

/* The operators by their mangled names. None takes more than three words. */
#define EACH_NEW(X)                                                                                          \
    X(_Znwm) X(_Znam) X(_ZnwmRKSt9nothrow_t) X(_ZnamRKSt9nothrow_t) X(_ZnwmSt11align_val_t)                  \
    X(_ZnamSt11align_val_t) X(_ZnwmSt11align_val_tRKSt9nothrow_t) X(_ZnamSt11align_val_tRKSt9nothrow_t)
#define EACH_DELETE(X)                                                                                       \
    X(_ZdlPv) X(_ZdaPv) X(_ZdlPvm) X(_ZdaPvm) X(_ZdlPvRKSt9nothrow_t) X(_ZdaPvRKSt9nothrow_t)                \
    X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t)    \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

#define HOOK_NEW(name)                                                                                       \
    static void *(*real_##name)(size_t, size_t, size_t);                                                     \
    static void *hook_##name(size_t size, size_t second, size_t third)                                       \
    {                                                                                                        \
        if (hp_request_passes(size))                                                                         \
            return real_##name(size, second, third);                                                         \
        return new_slowly(size, second, third, (void *)real_##name, HP_CALL_SITE);                           \
    }
#define HOOK_DELETE(name)                                                                                    \
    static void (*real_##name)(void *, size_t, size_t);                                                      \
    static void hook_##name(void *block, size_t second, size_t third)                                        \
    {                                                                                                        \
        before_free(block);                                                                                  \
        real_##name(block, second, third);                                                                   \
    }
EACH_NEW(HOOK_NEW)
EACH_DELETE(HOOK_DELETE)

#define C_IMPORT(name) HP_IMPORT(#name, HP_HEAP, name),
#define CXX_IMPORT(name) HP_IMPORT(#name, HP_CXX_HEAP, name),

const hp_import hp_heap_imports[] = {
    C_IMPORT(malloc) C_IMPORT(calloc) C_IMPORT(realloc) C_IMPORT(reallocarray)
    C_IMPORT(free) C_IMPORT(free_sized) C_IMPORT(free_aligned_sized)
    C_IMPORT(posix_memalign) C_IMPORT(aligned_alloc) C_IMPORT(memalign) C_IMPORT(valloc) C_IMPORT(pvalloc)
    EACH_NEW(CXX_IMPORT) EACH_DELETE(CXX_IMPORT)
    {0},
};
