#include "sampler/sites.h"

#include "sampler/callbacks.h"

hp_site_array hp_sites;
uint64_t hp_live_bytes, hp_peak_bytes;
static uint32_t first_site_without_stack;

typedef struct {
    uint64_t bytes, count;
    double variance;
} share;

/* The Horvitz-Thompson estimate of what one sample stands for. */
static inline share share_of(const hp_record *block)
{
    if (block->interval == 0)
        return (share){block->size, HP_COUNT_UNIT, 0};
    double chance = hp_chance(block->size, block->interval), bytes = (double)block->size / chance;
    return (share){(uint64_t)(bytes + 0.5), (uint64_t)(HP_COUNT_UNIT / chance + 0.5),
                   bytes * bytes * (1 - chance)};
}

uint32_t hp_site_of(hp_stack_id stack, bool native, uint16_t heap)
{
    uint32_t *first = stack ? &hp_nodes.at[stack].first_site : &first_site_without_stack;
    for (uint32_t id = *first; id; id = hp_sites.at[id].next)
        if (hp_sites.at[id].native == native && hp_sites.at[id].heap == heap)
            return id;
    if (!hp_array_reserve(hp_sites, 2))
        return 0;
    uint32_t id = (uint32_t)Py_MAX(hp_sites.count, 1);
    hp_sites.count = id + 1;
    hp_sites.at[id] = (hp_site){.stack = stack, .next = *first, .heap = heap, .native = native};
    return *first = id;
}

/* A copy for every tracked block would cost as much as tracking it. */
static inline void tell_observer(hp_site *site, const hp_record *block)
{
    uint64_t live = site->live_bytes, recorded = site->recorded_bytes;
    if (block->interval != 0 || live > recorded + HP_OBSERVER_LAG ||
        live + Py_MIN(HP_OBSERVER_LAG, live) < recorded)
        hp_observer.site_changed(site);
}

void hp_site_add(const hp_record *block, bool is_new)
{
    hp_site *site = &hp_sites.at[block->site];
    share added = share_of(block);
    hp_live_bytes += added.bytes;
    hp_peak_bytes = Py_MAX(hp_peak_bytes, hp_live_bytes);
    site->live_bytes += added.bytes;
    site->live_count += added.count;
    site->live_variance += added.variance;
    site->peak_bytes = Py_MAX(site->peak_bytes, site->live_bytes);
    if (is_new) {
        site->allocated_bytes += added.bytes;
        site->allocated_count += added.count;
    }
    tell_observer(site, block);
}

void hp_site_remove(const hp_record *block)
{
    hp_site *site = &hp_sites.at[block->site];
    share removed = share_of(block);
    hp_live_bytes -= removed.bytes;
    site->live_bytes -= removed.bytes;
    site->live_count -= removed.count;
    site->live_variance = site->live_count ? site->live_variance - removed.variance : 0;
    tell_observer(site, block);
}

hp_site_row hp_row_of_site(const hp_site *site)
{
    return (hp_site_row){
        .stack = site->stack,
        .native = site->native,
        .heap = site->heap,
        .live_bytes = site->live_bytes,
        .live_error = site->live_variance > 0 ? (uint64_t)(sqrt(site->live_variance) + 0.5) : 0,
        .live_count = (site->live_count + HP_COUNT_UNIT / 2) / HP_COUNT_UNIT,
        .peak_bytes = site->peak_bytes,
        .allocated_bytes = site->allocated_bytes,
        .allocated_count = (site->allocated_count + HP_COUNT_UNIT / 2) / HP_COUNT_UNIT,
    };
}

void hp_sites_clear(void)
{
    hp_array_clear(hp_sites);
    hp_live_bytes = hp_peak_bytes = first_site_without_stack = 0;
}
