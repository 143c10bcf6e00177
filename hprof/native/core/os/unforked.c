#include "os/unforked.h"

#include <sys/mman.h>

#include "base/pages.h"
#include "os/process.h"

#define MOST_COPIED (4 << 20) /* memory may be about to run out */

static bool is_left_out(const hp_mapping *mapping)
{
    return mapping->is_left_out_of_forks && hp_mapping_is_anonymous(mapping) && mapping->is_writable &&
           !mapping->is_shared && mapping->resident_bytes + mapping->swapped_bytes > 0;
}

void hp_unforked_list(hp_unforked *unforked)
{
    if (!unforked->is_listed)
        hp_list_spans(&unforked->spans, true, is_left_out);
    unforked->is_listed = true;
}

bool hp_unforked_copy(hp_unforked *unforked)
{
    const hp_spans *spans = &unforked->spans;
    for (size_t i = 0; i < spans->count; i++)
        unforked->size += spans->each[i].end - spans->each[i].start;
    if (unforked->size == 0)
        return true;
    if (unforked->size > MOST_COPIED || (unforked->copy = hp_pages_map(unforked->size)) == NULL)
        return false;
    /* A thread may have unmapped a span since it was listed, and the copy may even have taken its place. */
    uintptr_t copy = (uintptr_t)unforked->copy;
    for (size_t i = 0, done = 0; i < spans->count; i++) {
        hp_span span = spans->each[i];
        if ((span.start < copy + unforked->size && copy < span.end) ||
            !hp_read_memory_once(unforked->copy + done, (void *)span.start, span.end - span.start))
            return false;
        done += span.end - span.start;
    }
    return true;
}

void hp_unforked_restore(hp_unforked *unforked)
{
    for (size_t i = 0, done = 0; i < unforked->spans.count; i++) {
        hp_span span = unforked->spans.each[i];
        size_t size = span.end - span.start;
        mremap(unforked->copy + done, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)span.start);
        done += size;
    }
    hp_unforked_free(unforked);
}

void hp_unforked_free(hp_unforked *unforked)
{
    hp_pages_unmap(unforked->copy, unforked->size);
    hp_spans_free(&unforked->spans);
    *unforked = (hp_unforked){0};
}
