#include "sampler/hooks.h"

#include "base/ordering.h"
#include "compat/free_lists.h"
#include "sampler/allocations.h"
#include "sampler/countdown.h"
#include "sampler/stores.h"
#include "service/collector.h"

#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#define PYMALLOC_ARENA (1024 * 1024)

hp_hook_set hp_hook_sets[HP_HOOK_SETS];

static HP_THREAD_LOCAL unsigned probed;
/* The block of the last small realloc that a lean hook counted and passed on. If it was not pymalloc's, it goes on to
 * the raw hook, which must not count it again. */
static HP_THREAD_LOCAL void *counted_block;
static PyObjectArenaAllocator arenas;

INLINE hp_origin origin_of(int domain)
{
    return domain == PYMEM_DOMAIN_OBJ   ? HP_FROM_OBJECT
           : domain == PYMEM_DOMAIN_MEM ? HP_FROM_MEM
                                        : HP_FROM_RAW;
}

/* Ask this before the filter: when tracking stops, the blocks that are kept enter the filter first. */
INLINE bool is_tracking(void)
{
    return atomic_load_explicit(&hp_is_tracking, memory_order_acquire);
}

typedef enum { MALLOC, CALLOC, REALLOC } request_kind;

INLINE void *ask(const PyMemAllocatorEx *beneath, request_kind kind, void *context, void *old, size_t size)
{
    return kind == MALLOC   ? beneath->malloc(context, size)
           : kind == CALLOC ? beneath->calloc(context, 1, size)
                            : beneath->realloc(context, old, size);
}

INLINE void *ask_nested(const PyMemAllocatorEx *beneath, request_kind kind, void *context, void *old,
                        size_t size)
{
    uint64_t outer = hp_nest();
    void *block = ask(beneath, kind, context, old, size);
    hp_unnest(outer);
    return block;
}

INLINE void *note_if_table(int domain, request_kind kind, void *block, size_t size)
{
    if (kind == REALLOC)
        return hp_unlikely(hp_may_be_list_table(domain, size)) ? hp_note_list_table(block, size) : block;
    return hp_unlikely(hp_may_be_new_table(domain, size)) ? hp_note_new_table(block, size) : block;
}

/* A request that may be recorded, or that resizes a block that may be. It has been counted already. */
OUTLINE void *serve_and_record(const hp_hook_set *set, int domain, request_kind kind, void *old, size_t size,
                               bool has_passed)
{
    hp_decision decision = has_passed ? (hp_decision){0} : hp_decide_request(size);
    if (decision.refused)
        return NULL;
    if (hp_collector_is_held && domain == PYMEM_DOMAIN_OBJ)
        hp_collector_hold_off();
    bool is_tracked = is_tracking() && hp_own_code == 0;
    if (is_tracked && domain == PYMEM_DOMAIN_OBJ)
        hp_free_lists_meet_thread();
    hp_allocation allocation = {
        .size = size,
        .interval = is_tracked ? 0 : decision.interval,
        .origin = origin_of(domain),
        .is_tracked = is_tracked,
    };
    /* A small sample is made large, so that pymalloc gives it, and later its free, to the raw allocator. */
    size_t asked = size;
    if (domain != PYMEM_DOMAIN_RAW) {
        bool is_on_pymalloc = !HP_IS_FREE_THREADED && set->is_on_pymalloc; /* which only the GIL guards */
        if (is_on_pymalloc && allocation.interval >= (set->is_lean ? 1 : HP_LEAST_LEAN_INTERVAL))
            asked = Py_MAX(size, HP_SMALL_BLOCK + 1);
        allocation.needs_free_hook = !is_on_pymalloc || asked <= HP_SMALL_BLOCK;
    }
    bool is_recorded = is_tracked || allocation.interval != 0;

    hp_resize resize;
    if (kind == REALLOC)
        hp_resize_begin(&resize, old);
    bool is_followed = kind == REALLOC && hp_might_be_sampled(old) && hp_table_resize_begin(old);
    const PyMemAllocatorEx *beneath = &set->beneath[domain];
    void *block = ask_nested(beneath, kind, beneath->ctx, old, asked);
    allocation.address = block;
    if (hp_unlikely(is_followed))
        hp_table_resize_end(old, block, domain == PYMEM_DOMAIN_MEM ? size : 0);
    else if (hp_unlikely(size > HP_SMALL_BLOCK) && block != NULL)
        note_if_table(domain, kind, block, size);
    if (hp_unlikely(block == NULL)) {
        if (kind == REALLOC)
            hp_resize_failed(&resize);
        hp_request_failed(size);
    } else if (kind == REALLOC) {
        hp_resize_end(&resize, is_recorded ? &allocation : NULL);
    } else if (is_recorded) {
        hp_note_allocation(&allocation);
    }
    return block;
}

INLINE void *serve(int number, int domain, request_kind kind, void *context, void *old, size_t size)
{
    const hp_hook_set *set = &hp_hook_sets[number];
    if (hp_is_nested()) {
        probed |= 1u << (number * HP_DOMAINS + domain);
        return ask(&set->beneath[domain], kind, context, old, size);
    }
    bool is_counted = kind == REALLOC && domain == PYMEM_DOMAIN_RAW && old != NULL && old == counted_block;
    if (hp_unlikely(is_counted))
        counted_block = NULL;
    bool has_passed = is_counted || hp_request_passes(size);
    if (hp_unlikely(!has_passed || is_tracking() || (kind == REALLOC && hp_might_be_sampled(old))))
        return serve_and_record(set, domain, kind, old, size, has_passed);
    void *block = ask_nested(&set->beneath[domain], kind, context, old, size);
    if (hp_likely(block != NULL))
        return note_if_table(domain, kind, block, size);
    hp_request_failed(size);
    return NULL;
}

OUTLINE void record_and_release(const PyMemAllocatorEx *beneath, void *context, void *block, bool may_be_table)
{
    if (may_be_table && hp_might_be_sampled(block))
        hp_table_is_freed(block);
    hp_note_free(block);
    beneath->free(context, block);
}

INLINE void release(int number, int domain, void *context, void *block)
{
    const hp_hook_set *set = &hp_hook_sets[number];
    const PyMemAllocatorEx *beneath = &set->beneath[domain];
    /* A table that is followed is too large for pymalloc, which passes its free on to the raw hook. */
    if (hp_unlikely(is_tracking() || hp_might_be_sampled(block)))
        record_and_release(beneath, context, block,
                           domain == PYMEM_DOMAIN_RAW || HP_IS_FREE_THREADED || !set->is_on_pymalloc);
    else
        beneath->free(context, block);
}

/* Python has checked that a calloc's product fits. */
#define DEFINE_FULL(name, number, domain)                                                                    \
    OUTLINE void *name##_malloc(void *context, size_t size)                                                  \
    {                                                                                                        \
        return serve(number, domain, MALLOC, context, NULL, size);                                           \
    }                                                                                                        \
    OUTLINE void *name##_calloc(void *context, size_t count, size_t size)                                    \
    {                                                                                                        \
        return serve(number, domain, CALLOC, context, NULL, count * size);                                   \
    }                                                                                                        \
    OUTLINE void *name##_realloc(void *context, void *old, size_t size)                                      \
    {                                                                                                        \
        return serve(number, domain, REALLOC, context, old, size);                                           \
    }                                                                                                        \
    static void name##_free(void *context, void *block)                                                      \
    {                                                                                                        \
        release(number, domain, context, block);                                                             \
    }

#define DEFINE_SET(number)                                                                                   \
    DEFINE_FULL(raw##number, number, PYMEM_DOMAIN_RAW)                                                       \
    DEFINE_FULL(mem##number, number, PYMEM_DOMAIN_MEM)                                                       \
    DEFINE_FULL(object##number, number, PYMEM_DOMAIN_OBJ)

DEFINE_SET(0)
DEFINE_SET(1)
DEFINE_SET(2)
DEFINE_SET(3)

/* Without a GIL, nearly every allocation takes this short way through `serve`. mimalloc maps its own memory and
 * has nothing to fall back on, so this must nest and look at the result. One test tells both a request that is
 * nested and one that is due. */
#define DEFINE_SHORT(name, domain)                                                                           \
    static void *short_##name##_malloc(void *context, size_t size)                                           \
    {                                                                                                        \
        uint64_t left = hp_countdown - size;                                                                 \
        if (hp_unlikely(size > HP_SMALL_BLOCK || left > HP_GUARD_STRIDE || is_tracking()))                   \
            return name##_malloc(context, size);                                                             \
        hp_nest();                                                                                           \
        void *block = hp_hook_sets[0].beneath[domain].malloc(context, size);                                 \
        hp_unnest(left);                                                                                     \
        if (hp_unlikely(block == NULL))                                                                      \
            hp_request_failed(size);                                                                         \
        return block;                                                                                        \
    }

DEFINE_SHORT(mem0, PYMEM_DOMAIN_MEM)
DEFINE_SHORT(object0, PYMEM_DOMAIN_OBJ)

#define FULL(name, allocate) {NULL, allocate, name##_calloc, name##_realloc, name##_free}
#define SET(number, is_short)                                                                                \
    {[PYMEM_DOMAIN_RAW] = FULL(raw##number, raw##number##_malloc),                                           \
     [PYMEM_DOMAIN_MEM] = FULL(mem##number, is_short ? short_mem0_malloc : mem##number##_malloc),            \
     [PYMEM_DOMAIN_OBJ] = FULL(object##number, is_short ? short_object0_malloc : object##number##_malloc)}

const PyMemAllocatorEx hp_full_hooks[HP_HOOK_SETS][HP_DOMAINS] = {
    SET(0, HP_IS_FREE_THREADED), SET(1, false), SET(2, false), SET(3, false)};

/* Nearly every allocation of the program takes this path, which ends in a jump. It need not nest or look at
 * the result: pymalloc serves a small request itself, and if it can't, the raw hook sees that. */
#define DEFINE_LEAN(name, domain)                                                                            \
    static void *lean_##name##_malloc(void *context, size_t size)                                            \
    {                                                                                                        \
        if (hp_unlikely(size > HP_SMALL_BLOCK))                                                              \
            return name##0_malloc(context, size);                                                            \
        if (hp_request_passes(size))                                                                         \
            return hp_hook_sets[0].beneath[domain].malloc(context, size);                                    \
        return serve_and_record(&hp_hook_sets[0], domain, MALLOC, NULL, size, false);                        \
    }                                                                                                        \
    static void *lean_##name##_calloc(void *context, size_t count, size_t size)                              \
    {                                                                                                        \
        if (hp_unlikely(count * size > HP_SMALL_BLOCK))                                                      \
            return name##0_calloc(context, count, size);                                                     \
        if (hp_request_passes(count * size))                                                                 \
            return hp_hook_sets[0].beneath[domain].calloc(context, count, size);                             \
        return serve_and_record(&hp_hook_sets[0], domain, CALLOC, NULL, count * size, false);                \
    }                                                                                                        \
    static void *lean_##name##_realloc(void *context, void *old, size_t size)                                \
    {                                                                                                        \
        if (hp_unlikely(size > HP_SMALL_BLOCK))                                                              \
            return name##0_realloc(context, old, size);                                                      \
        if (!hp_request_passes(size))                                                                        \
            return serve_and_record(&hp_hook_sets[0], domain, REALLOC, old, size, false);                    \
        counted_block = old;                                                                                 \
        return hp_hook_sets[0].beneath[domain].realloc(context, old, size);                                  \
    }

DEFINE_LEAN(mem, PYMEM_DOMAIN_MEM)
DEFINE_LEAN(object, PYMEM_DOMAIN_OBJ)

const PyMemAllocatorEx hp_lean_hooks[HP_DOMAINS] = {
    [PYMEM_DOMAIN_MEM] = {NULL, lean_mem_malloc, lean_mem_calloc, lean_mem_realloc, NULL},
    [PYMEM_DOMAIN_OBJ] = {NULL, lean_object_malloc, lean_object_calloc, lean_object_realloc, NULL},
};

unsigned hp_probe(const PyMemAllocatorEx *allocator, size_t size)
{
    probed = 0;
    uint64_t outer = hp_nest();
    void *block = allocator->malloc(allocator->ctx, size);
    unsigned reached = block ? probed : HP_PROBE_FAILED;
    if (block != NULL)
        allocator->free(allocator->ctx, block);
    hp_unnest(outer);
    return reached;
}

/* Frames' memory comes from here too, and has nothing to fall back on. pymalloc falls back on the raw allocator,
 * whose hook tells of a failure. A request of an arena's size may be either's. */
static void *allocate_arena(void *context, size_t size)
{
    uint64_t outer = hp_nest();
    void *arena = arenas.alloc(context, size);
    hp_unnest(outer);
    if (arena == NULL && size == PYMALLOC_ARENA)
        hp_memory_is_short();
    else if (arena == NULL)
        hp_request_failed(size);
    return arena;
}

static void free_arena(void *context, void *arena, size_t size)
{
    uint64_t outer = hp_nest();
    arenas.free(context, arena, size);
    hp_unnest(outer);
}

/* The context is kept, so that an interpreter with its own GIL may see either half of the change. */
void hp_hook_arenas(void)
{
    if (arenas.alloc == NULL) {
        PyObject_GetArenaAllocator(&arenas);
        hp_order_stores();
        PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){arenas.ctx, allocate_arena, free_arena});
    }
}
