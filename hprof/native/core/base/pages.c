#include "base/pages.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/sanitizers.h"

#define MAX_LISTED 512 /* any more still work, but are not listed */

static bool is_abandoning;

/* A slot belongs to whoever put an address in it, and its size is 0 while it changes hands. */
static struct {
    _Atomic(void *) pages;
    atomic_size_t size;
} listed[MAX_LISTED];

/* What the kernel adds to fill the last page. */
static size_t slack_after(size_t size)
{
    return -size % (size_t)getpagesize();
}

static void list(void *pages, size_t size)
{
    HP_FORBID((char *)pages + size, slack_after(size));
    for (int i = 0; i < MAX_LISTED; i++) {
        void *empty = NULL;
        if (listed[i].pages == NULL && atomic_compare_exchange_strong(&listed[i].pages, &empty, pages)) {
            listed[i].size = size;
            return;
        }
    }
}

static void unlist(void *pages, size_t size)
{
    HP_ALLOW((char *)pages + size, slack_after(size));
    for (int i = 0; i < MAX_LISTED; i++) {
        if (listed[i].pages == pages) {
            listed[i].size = 0;
            listed[i].pages = NULL;
            return;
        }
    }
}

void *hp_pages_map(size_t size)
{
    int saved_errno = errno;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    errno = saved_errno;
    if (pages == MAP_FAILED)
        return NULL;
    list(pages, size);
    return pages;
}

void *hp_pages_resize(void *pages, size_t old_size, size_t new_size)
{
    if (pages == NULL)
        return hp_pages_map(new_size);
    int saved_errno = errno;
    unlist(pages, old_size);
    void *moved = mremap(pages, old_size, new_size, MREMAP_MAYMOVE);
    errno = saved_errno;
    if (moved == MAP_FAILED) {
        list(pages, old_size);
        return NULL;
    }
    list(moved, new_size);
    return moved;
}

void hp_pages_unmap(void *pages, size_t size)
{
    if (pages == NULL || is_abandoning)
        return;
    int saved_errno = errno;
    unlist(pages, size);
    munmap(pages, size);
    errno = saved_errno;
}

void hp_pages_abandon(void (*clear)(void))
{
    is_abandoning = true;
    clear();
    is_abandoning = false;
}

void hp_pages_each(void (*visit)(void *pages, size_t size, void *context), void *context)
{
    for (int i = 0; i < MAX_LISTED; i++) {
        void *pages = listed[i].pages;
        size_t size = listed[i].size;
        if (pages != NULL && size > 0)
            visit(pages, size, context);
    }
}
