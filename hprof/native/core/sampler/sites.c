#include "sampler/sites.h"

#include "base/clock.h"
#include "sampler/callbacks.h"
#include "sampler/peak.h"
#include "sampler/portions.h"

hp_site_array hp_sites;
uint64_t hp_live_bytes, hp_peak_bytes, hp_absent_bytes, hp_last_counted_id;
static uint32_t first_site_without_stack;
static uint64_t latest_ns; /* of any site's gain: a clock that costs a free nothing to read */

typedef struct {
    uint64_t bytes, count;
    double variance;
    uint64_t absent_bytes; /* asked for, but not in `bytes` */
} share;

/* The Horvitz-Thompson estimate of what one sample stands for. */
static inline share share_of(const hp_record *block)
{
    if (block->interval == 0)
        return (share){block->size, HP_COUNT_UNIT, 0, 0};
    double chance = hp_chance(block->size, block->interval), bytes = (double)block->size / chance;
    uint64_t asked = (uint64_t)(bytes + 0.5), absent = block->absent ? hp_absent_part(asked, block->absent) : 0;
    bytes = (double)(asked - absent);
    return (share){asked - absent, (uint64_t)(HP_COUNT_UNIT / chance + 0.5), bytes * bytes * (1 - chance), absent};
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
static inline bool is_worth_telling(const hp_record *block, uint64_t live, uint64_t recorded)
{
    return block->interval != 0 || live > recorded + HP_OBSERVER_LAG || live + Py_MIN(HP_OBSERVER_LAG, live) < recorded;
}

static inline void tell_observer(hp_site *site, hp_portion *portion, const hp_record *block)
{
    if (is_worth_telling(block, site->live_bytes, site->recorded_bytes))
        hp_observer.site_changed(site);
    if (portion && is_worth_telling(block, portion->live_bytes, portion->recorded_bytes))
        hp_observer.portion_changed(portion);
}

static inline hp_holding holding_of(const hp_site *site)
{
    return (hp_holding){site->live_bytes, site->live_count, site->newest_ns, site->live_variance};
}

static inline hp_site *site_to_change(const hp_record *block)
{
    hp_site *site = &hp_sites.at[block->site];
    if (site->saved_for != hp_peak.number) {
        site->saved_for = hp_peak.number;
        site->saved = holding_of(site);
    }
    return site;
}

/* A block that was resized or charged anew may have kept an old time. */
static inline uint64_t time_of_gain(const hp_record *block, bool is_new)
{
    return latest_ns = is_new ? Py_MAX(latest_ns, block->time_ns) : hp_unix_ns();
}

void hp_site_add(const hp_record *block, bool is_new)
{
    hp_site *site = site_to_change(block);
    share added = share_of(block);
    hp_portion *portion = block->labels ? hp_portion_add(block, added.bytes) : NULL;
    hp_live_bytes += added.bytes;
    hp_absent_bytes += added.absent_bytes;
    hp_peak_bytes = Py_MAX(hp_peak_bytes, hp_live_bytes);
    site->live_bytes += added.bytes;
    site->live_count += added.count;
    site->live_variance += added.variance;
    site->newest_ns = time_of_gain(block, is_new);
    if (hp_unlikely(site->times.first_ns == 0))
        site->times.first_ns = site->newest_ns;
    if (site->live_bytes > site->peak_bytes) {
        site->peak_bytes = site->live_bytes;
        site->times.peak_ns = site->newest_ns;
    }
    if (hp_live_bytes > hp_peak.live_bytes)
        hp_peak_is_now(hp_live_bytes, site->newest_ns);
    if (is_new) {
        hp_last_counted_id = Py_MAX(hp_last_counted_id, block->id);
        site->allocated_bytes += added.bytes + added.absent_bytes;
        site->allocated_count += added.count;
    }
    tell_observer(site, portion, block);
}

/* Returns the block's portion, if it has one. */
static inline hp_portion *subtract(const hp_record *block)
{
    hp_site *site = site_to_change(block);
    share removed = share_of(block);
    hp_live_bytes -= removed.bytes;
    hp_absent_bytes -= removed.absent_bytes;
    site->live_bytes -= removed.bytes;
    site->live_count -= removed.count;
    site->live_variance = site->live_count ? site->live_variance - removed.variance : 0;
    return block->labels ? hp_portion_subtract(block, removed.bytes) : NULL;
}

void hp_site_withdraw(const hp_record *block)
{
    subtract(block);
}

void hp_site_remove(const hp_record *block)
{
    hp_site *site = &hp_sites.at[block->site];
    hp_portion *portion = subtract(block);
    if (latest_ns > block->time_ns + site->times.longest_life_ns)
        site->times.longest_life_ns = latest_ns - block->time_ns;
    if (hp_unlikely(hp_live_bytes < hp_peak.measure_below)) {
        hp_peak.measure_below = 0;
        hp_peak_measure();
    }
    tell_observer(site, portion, block);
}

static uint64_t error_of(double variance)
{
    return variance > 0 ? (uint64_t)(sqrt(variance) + 0.5) : 0;
}

static uint64_t whole_count(uint64_t parts)
{
    return (parts + HP_COUNT_UNIT / 2) / HP_COUNT_UNIT;
}

hp_site_row hp_row_of_site(const hp_site *site)
{
    return (hp_site_row){
        .stack = site->stack,
        .native = site->native,
        .heap = site->heap,
        .live_bytes = site->live_bytes,
        .live_error = error_of(site->live_variance),
        .live_count = whole_count(site->live_count),
        .peak_bytes = site->peak_bytes,
        .allocated_bytes = site->allocated_bytes,
        .allocated_count = whole_count(site->allocated_count),
    };
}

hp_peak_row hp_site_at_peak(const hp_site *site)
{
    hp_holding held = site->saved_for == hp_peak.number ? site->saved : holding_of(site);
    return (hp_peak_row){held.bytes, error_of(held.variance), whole_count(held.count), held.newest_ns};
}

void hp_sites_clear(void)
{
    hp_peak = (hp_process_peak){0};
    hp_array_clear(hp_sites);
    hp_portions_clear();
    hp_live_bytes = hp_peak_bytes = hp_absent_bytes = first_site_without_stack = 0;
}
