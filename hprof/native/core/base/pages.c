#include "base/pages.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

static atomic_size_t mapped_bytes;

void *hp_pages_map(size_t size)
{
    int saved_errno = errno;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    errno = saved_errno;
    if (pages == MAP_FAILED)
        return NULL;
    mapped_bytes += size;
    return pages;
}

void *hp_pages_resize(void *pages, size_t old_size, size_t new_size)
{
    if (pages == NULL)
        return hp_pages_map(new_size);
    int saved_errno = errno;
    void *moved = mremap(pages, old_size, new_size, MREMAP_MAYMOVE);
    errno = saved_errno;
    if (moved == MAP_FAILED)
        return NULL;
    mapped_bytes += new_size - old_size;
    return moved;
}

void hp_pages_unmap(void *pages, size_t size)
{
    if (pages == NULL)
        return;
    int saved_errno = errno;
    munmap(pages, size);
    errno = saved_errno;
    mapped_bytes -= size;
}

size_t hp_pages_mapped_bytes(void)
{
    return mapped_bytes;
}
