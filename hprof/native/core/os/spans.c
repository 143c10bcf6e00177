#include "os/spans.h"

#include "base/pages.h"

typedef struct {
    hp_spans *spans;
    bool (*is_wanted)(const hp_mapping *);
    bool had_room;
} listing;

static bool grow(hp_spans *spans)
{
    size_t capacity = spans->capacity * 2 + 256;
    hp_span *larger = hp_pages_resize(spans->each, spans->capacity * sizeof *larger, capacity * sizeof *larger);
    if (larger != NULL)
        spans->each = larger, spans->capacity = capacity;
    return larger != NULL;
}

static bool add_if_wanted(const hp_mapping *mapping, void *context)
{
    listing *job = context;
    hp_spans *spans = job->spans;
    if (!job->is_wanted(mapping))
        return true;
    /* A listing that takes several reads may repeat addresses, if mappings change meanwhile. */
    if (spans->count > 0 && spans->each[spans->count - 1].end >= mapping->start)
        spans->each[spans->count - 1].end = mapping->end;
    else if ((job->had_room = spans->count < spans->capacity || grow(spans)))
        spans->each[spans->count++] = (hp_span){mapping->start, mapping->end};
    return job->had_room;
}

bool hp_list_spans(hp_spans *spans, bool with_usage, bool (*is_wanted)(const hp_mapping *mapping))
{
    listing job = {spans, is_wanted, true};
    return hp_each_mapping(with_usage, add_if_wanted, &job) && job.had_room;
}

const hp_span *hp_span_at(const hp_spans *spans, uintptr_t address)
{
    size_t low = 0, high = spans->count;
    if (high == 0 || address < spans->each[0].start || address >= spans->each[high - 1].end)
        return NULL;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(spans->each[middle].start <= address ? &low : &high) = middle;
    }
    return address < spans->each[low].end ? &spans->each[low] : NULL;
}

void hp_spans_free(hp_spans *spans)
{
    hp_pages_unmap(spans->each, spans->capacity * sizeof *spans->each);
    *spans = (hp_spans){0};
}
