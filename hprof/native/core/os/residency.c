#include "os/residency.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/files.h"
#include "os/sandbox.h"

#define ENTRIES_AT_ONCE 512
#define PRESENT_BIT 63

static bool is_shared(const hp_mapping *mapping)
{
    return mapping->is_shared;
}

void hp_residency_open(hp_residency *residency)
{
    *residency = (hp_residency){hp_is_filtered() ? HP_MINCORE_UNTRIED : HP_MINCORE_SAFE, .page_map = -1};
    /* A process that has changed its user may not read its own page map. */
    if (residency->mincore != HP_MINCORE_SAFE && hp_list_spans(&residency->shared, false, is_shared))
        residency->page_map = hp_open_aside(AT_FDCWD, "/proc/self/pagemap", O_RDONLY);
}

void hp_residency_close(hp_residency *residency)
{
    if (residency->page_map >= 0)
        close(residency->page_map);
    hp_spans_free(&residency->shared);
}

static bool read_page_map(int page_map, size_t first_page, size_t page_count, unsigned char *pages)
{
    uint64_t entries[ENTRIES_AT_ONCE];
    for (size_t done = 0; done < page_count;) {
        size_t count = MIN(page_count - done, ENTRIES_AT_ONCE), size = count * sizeof *entries;
        if (pread(page_map, entries, size, (off_t)((first_page + done) * sizeof *entries)) != (ssize_t)size)
            return false;
        for (size_t i = 0; i < count; i++)
            pages[done++] = (unsigned char)(entries[i] >> PRESENT_BIT);
    }
    return true;
}

static bool try_mincore(void)
{
    unsigned char page;
    return mincore((void *)((uintptr_t)&page & -(uintptr_t)getpagesize()), 1, &page) == 0;
}

bool hp_read_residency(hp_residency *residency, uintptr_t start, size_t page_count, unsigned char *pages)
{
    size_t page_size = (size_t)getpagesize();
    if (residency->page_map >= 0 && hp_span_at(&residency->shared, start) == NULL)
        return read_page_map(residency->page_map, start / page_size, page_count, pages);
    if (residency->mincore == HP_MINCORE_UNTRIED)
        residency->mincore = hp_works_in_child(try_mincore) ? HP_MINCORE_SAFE : HP_MINCORE_UNSAFE;
    return residency->mincore == HP_MINCORE_SAFE && mincore((void *)start, page_count * page_size, pages) == 0;
}
