#include "sampler/labels.h"

#include "base/pages.h"

#define TEXT_BYTES (256 * 1024)

_Atomic uint32_t hp_label_set_count = 1;

static char *texts;
static uint32_t ends[HP_MOST_LABEL_SETS];

const char *hp_label_set_text(uint32_t set, size_t *size)
{
    *size = ends[set] - ends[set - 1];
    return texts + ends[set - 1];
}

uint32_t hp_label_set_add(const char *text, size_t size)
{
    uint32_t set = hp_label_set_count, start = ends[set - 1];
    if (set == HP_MOST_LABEL_SETS || size > TEXT_BYTES - start || (!texts && !(texts = hp_pages_map(TEXT_BYTES))))
        return 0;
    memcpy(texts + start, text, size);
    ends[set] = start + (uint32_t)size;
    hp_label_set_count = set + 1;
    return set;
}
