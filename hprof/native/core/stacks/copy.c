#include "compat/layout.h"

#include "stacks/copy.h"

#include <stdint.h>
#include <string.h>

#include "os/process.h"

#define PAGE 4096
#define KEPT_PAGES 8

static struct {
    uintptr_t address; /* 0 if unused */
    char bytes[PAGE];
} kept[KEPT_PAGES];
static unsigned next_to_go;

bool hp_copy_now(void *into, const void *address, size_t size)
{
    if ((uintptr_t)address - (uintptr_t)hp_found.main <= hp_found.main_bytes - size) {
        memcpy(into, address, size);
        return true;
    }
    return hp_read_memory(into, address, size);
}

static const char *page_at(uintptr_t address)
{
    for (int i = 0; i < KEPT_PAGES; i++)
        if (kept[i].address == address)
            return address ? kept[i].bytes : NULL;
    unsigned slot = next_to_go++ % KEPT_PAGES;
    kept[slot].address = hp_copy_now(kept[slot].bytes, (void *)address, PAGE) ? address : 0;
    return kept[slot].address ? kept[slot].bytes : NULL;
}

bool hp_copy_cached(void *into, const void *address, size_t size)
{
    for (uintptr_t at = (uintptr_t)address; size > 0;) {
        size_t offset = at % PAGE, part = size < PAGE - offset ? size : PAGE - offset;
        const char *page = page_at(at - offset);
        if (page == NULL)
            return false;
        into = mempcpy(into, page + offset, part);
        at += part;
        size -= part;
    }
    return true;
}

void hp_copy_clear_cache(void)
{
    for (int i = 0; i < KEPT_PAGES; i++)
        kept[i].address = 0;
    next_to_go = 0;
}
