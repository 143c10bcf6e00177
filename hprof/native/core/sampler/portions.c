#include "sampler/portions.h"

#include "base/counters.h"
#include "sampler/peak.h"

#define MOST_PORTIONS (1 << 15)

HP_COUNTER(unplaced, "labels.table_full")

hp_portion_array hp_portions;
static hp_buckets buckets;
static size_t emptied; /* times that a portion came to hold nothing, since the last sweep */

static uint32_t *bucket_of(uint32_t site, uint32_t labels)
{
    return hp_bucket(&buckets, hp_hash((uint64_t)site << 16 | labels));
}

static void link_portion(uint32_t index)
{
    hp_portion *portion = &hp_portions.at[index];
    uint32_t *head = bucket_of(portion->site, portion->labels);
    portion->next = *head;
    *head = index;
}

static uint64_t bytes_at_peak(const hp_portion *portion)
{
    return portion->saved_for == hp_peak.number ? portion->saved_bytes : portion->live_bytes;
}

/* Drops the portions that hold nothing, now or at the peak. */
static void sweep_into(size_t bucket_count)
{
    if (!hp_buckets_renew(&buckets, bucket_count))
        return;
    uint32_t kept = 1;
    for (size_t index = 1; index < hp_portions.count; index++)
        if (hp_portions.at[index].live_bytes != 0 || bytes_at_peak(&hp_portions.at[index]) != 0) {
            hp_portions.at[kept] = hp_portions.at[index];
            link_portion(kept++);
        }
    hp_portions.count = kept;
    emptied = 0;
}

static bool make_room(void)
{
    if (!hp_array_reserve(hp_portions, 2))
        return false;
    if (hp_portions.count >= buckets.size && (buckets.size < MOST_PORTIONS || emptied >= MOST_PORTIONS / 64))
        sweep_into(Py_MIN(Py_MAX(2 * buckets.size, 1024), MOST_PORTIONS));
    return hp_portions.count < buckets.size;
}

static hp_portion *portion_to_change(const hp_record *block)
{
    for (uint32_t index = buckets.size ? *bucket_of(block->site, block->labels) : 0; index;) {
        hp_portion *portion = &hp_portions.at[index];
        if (portion->site == block->site && portion->labels == block->labels) {
            portion->saved_bytes = bytes_at_peak(portion);
            portion->saved_for = hp_peak.number;
            return portion;
        }
        index = portion->next;
    }
    return NULL;
}

hp_portion *hp_portion_add(const hp_record *block, uint64_t bytes)
{
    hp_portion *portion = portion_to_change(block);
    if (portion == NULL) {
        if (!make_room()) {
            hp_count(&unplaced, 1);
            return NULL;
        }
        portion = &hp_portions.at[hp_portions.count];
        *portion = (hp_portion){.saved_for = hp_peak.number, .site = block->site, .labels = block->labels};
        link_portion((uint32_t)hp_portions.count++);
    }
    portion->live_bytes += bytes;
    return portion;
}

/* A block may be older than its portion, if the table was full. So a portion can be too low, but never too high. */
hp_portion *hp_portion_subtract(const hp_record *block, uint64_t bytes)
{
    hp_portion *portion = portion_to_change(block);
    if (portion != NULL) {
        portion->live_bytes -= Py_MIN(bytes, portion->live_bytes);
        emptied += portion->live_bytes == 0;
    }
    return portion;
}

hp_portion_row hp_row_of_portion(const hp_portion *portion)
{
    const hp_site *site = &hp_sites.at[portion->site];
    return (hp_portion_row){site->stack,     site->native,        site->heap,
                            portion->labels, portion->live_bytes, bytes_at_peak(portion)};
}

void hp_portions_clear(void)
{
    hp_array_clear(hp_portions);
    hp_buckets_clear(&buckets);
    emptied = 0;
}
