/* Hooks on mmap, munmap and mremap. Only anonymous memory that can be written counts. */
#include "compat/python.h"

#include <sys/mman.h>

#include "interpose/frames.h"
#include "interpose/imports.h"
#include "os/mappings.h"
#include "sampler/countdown.h"

typedef void *mmap_function(void *, size_t, int, int, int, off_t);

static mmap_function *real_mmap, *real_mmap64; /* one function in libc, but two in a library that wraps it */
static int (*real_munmap)(void *, size_t);
static void *(*real_mremap)(void *, size_t, size_t, int, ...);

typedef struct {
    uintptr_t address;
    bool is_memory;
} question;

static HP_THREAD_LOCAL question last_remapped;

static size_t in_whole_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) & ~(page - 1);
}

static void *refuse(void)
{
    errno = ENOMEM;
    return MAP_FAILED;
}

static bool counts(int protection, int flags, uintptr_t caller)
{
    /* The interpreter's own mimalloc maps like this, and its blocks are sampled one by one. */
    if (flags & MAP_NORESERVE && hp_range_has(hp_interpreter_code, caller))
        return false;
    return flags & MAP_ANONYMOUS && protection & PROT_WRITE && !hp_is_nested();
}

static inline Py_ALWAYS_INLINE void *map(mmap_function *real, hp_call_site caller, void *wish, size_t size,
                                         int protection, int flags, int fd, off_t offset)
{
    bool is_memory = counts(protection, flags, caller);
    hp_decision decision = !is_memory || hp_request_passes(size) ? (hp_decision){0} : hp_decide_request(size);
    if (decision.refused)
        return refuse();
    void *pages = real(wish, size, protection, flags, fd, offset);
    if (pages == MAP_FAILED) {
        if ((is_memory || !(flags & MAP_ANONYMOUS)) && errno == ENOMEM) /* a file takes address space too */
            hp_request_failed(size);
        return pages;
    }
    if ((uintptr_t)pages == last_remapped.address)
        last_remapped.address = 0;
    if (flags & MAP_FIXED) /* the range stays the caller's, so no other thread can have a sample there */
        hp_note_unmap(pages, in_whole_pages(size));
    if (decision.interval)
        hp_note_native(&(hp_allocation){pages, size, decision.interval, .origin = HP_FROM_MMAP}, NULL, caller);
    return pages;
}

static void *hook_mmap(void *wish, size_t size, int protection, int flags, int fd, off_t offset)
{
    return map(real_mmap, HP_CALL_SITE, wish, size, protection, flags, fd, offset);
}

static void *hook_mmap64(void *wish, size_t size, int protection, int flags, int fd, off_t offset)
{
    return map(real_mmap64, HP_CALL_SITE, wish, size, protection, flags, fd, offset);
}

static int hook_munmap(void *pages, size_t size)
{
    if (!hp_is_nested() && (uintptr_t)pages % (size_t)getpagesize() == 0)
        hp_note_unmap(pages, in_whole_pages(size));
    return real_munmap(pages, size);
}

static bool answer(const hp_mapping *mapping, void *context)
{
    question *asked = context;
    if (mapping->end <= asked->address)
        return true;
    asked->is_memory = mapping->start <= asked->address && mapping->is_writable &&
                       (hp_mapping_is_anonymous(mapping) || hp_mapping_is_shared_anonymous(mapping));
    return false;
}

/* Only the kernel knows what an existing mapping is. Asking is slow, but one mapping is often grown many times. */
static bool is_memory_at(void *pages)
{
    question asked = {(uintptr_t)pages, false};
    if (last_remapped.address == asked.address)
        return last_remapped.is_memory;
    hp_each_mapping(false, answer, &asked);
    return asked.is_memory;
}

static void *hook_mremap(void *old, size_t old_size, size_t size, int flags, void *wish)
{
    if (hp_is_nested())
        return real_mremap(old, old_size, size, flags, wish);
    bool is_memory = is_memory_at(old);
    hp_decision decision = !is_memory || hp_request_passes(size) ? (hp_decision){0} : hp_decide_request(size);
    if (decision.refused && size > old_size)
        return refuse();
    hp_resize resize;
    hp_resize_begin(&resize, old);
    void *pages = real_mremap(old, old_size, size, flags, wish);
    if (pages == MAP_FAILED) {
        hp_resize_failed(&resize);
        if (is_memory && errno == ENOMEM && flags & MREMAP_MAYMOVE)
            hp_request_failed(size);
        return pages;
    }
    last_remapped = (question){(uintptr_t)pages, is_memory};
    if (flags & MREMAP_FIXED)
        hp_note_unmap(pages, in_whole_pages(size));
    if (decision.interval)
        hp_note_native(&(hp_allocation){pages, size, decision.interval, .origin = HP_FROM_MMAP}, &resize, HP_CALL_SITE);
    else
        hp_resize_end(&resize, NULL);
    return pages;
}

const hp_import hp_mapping_imports[] = {
    HP_IMPORT("mmap", HP_MAPPING, mmap),
    HP_IMPORT("mmap64", HP_MAPPING, mmap64),
    HP_IMPORT("munmap", HP_MAPPING, munmap),
    HP_IMPORT("mremap", HP_MAPPING, mremap),
    {0},
};
