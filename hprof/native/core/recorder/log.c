/* Sites, with the stacks and names that they need, are appended to a log and then updated in place.
 * A full log is rewritten with only the sites that hold the most, now or at the peak, so
 * the file never grows. Labels get their room after the sites, so a rewrite keeps the same sites with or without them. */
#include "recorder/layout.h"

#include "base/clock.h"
#include "base/counters.h"
#include "base/ordering.h"
#include "sampler/control.h"
#include "sampler/labels.h"
#include "sampler/peak.h"
#include "sampler/symbols.h"

#define REWRITE_SPACING_NS (100 * HP_MILLISECOND)
#define SITE_ROOM (log_capacity / 2)  /* what a rewrite fills; the rest is for sites to come */
#define LABEL_ROOM (log_capacity / 8) /* the most of a log that labels take */

HP_COUNTER(rewrites, "recorder.rewrites")

static size_t log_capacity;
static bool needs_rewrite, needs_room_for_labels;
static uint32_t labels_recorded_in[HP_MOST_LABEL_SETS];

/* Sites that have changed too little to be worth a system call each time. */
static uint32_t late_sites[256];
static size_t late_count;

/* An item is in the log if its `recorded_in` is the log's number. */
static struct {
    uint32_t number;
    char *start;
    size_t used, capacity;
    size_t allowed;       /* the bytes that the kernel was asked about for the entries now being added */
    uint64_t least_bytes; /* that a site needed to be kept by the last rewrite */
    uint64_t began;
    size_t used_by_labels;
    uint64_t least_portion; /* as `least_bytes` */
} current;

static void *append(uint32_t kind, size_t size)
{
    size_t whole = sizeof(hp_entry) + (size + 7) / 8 * 8;
    if (current.used + whole > current.capacity)
        return NULL;
    if (current.used + whole > current.allowed) {
        current.allowed = Py_MIN(current.used + whole + 4096, current.capacity);
        if (!hp_faults_allow(current.start + current.used, current.allowed - current.used))
            return NULL;
    }
    hp_entry *entry = (hp_entry *)(current.start + current.used);
    *entry = (hp_entry){kind, (uint32_t)size};
    current.used += whole;
    return entry + 1;
}

static bool append_symbol(uint32_t id)
{
    if (id == 0 || hp_symbols.at[id].recorded_in == current.number)
        return true;
    hp_symbol *symbol = &hp_symbols.at[id];
    uint32_t *entry = append(HP_ENTRY_SYMBOL, sizeof id + symbol->size);
    if (entry == NULL)
        return false;
    *entry = id;
    memcpy(entry + 1, hp_symbol_text.at + symbol->start, symbol->size);
    symbol->recorded_in = current.number;
    return true;
}

static hp_site_entry entry_of(const hp_site *site)
{
    return (hp_site_entry){hp_row_of_site(site), site->newest_ns, hp_peak.number, hp_peak.time_ns,
                           hp_site_at_peak(site), site->times};
}

/* After false the log is no use for more: a frame may be in it without its callers. */
static bool append_site(hp_site *site)
{
    for (hp_stack_id id = site->stack; id && hp_nodes.at[id].recorded_in != current.number;
         id = hp_nodes.at[id].parent) {
        hp_location location = hp_nodes.at[id].location;
        uint32_t row[] = {id, hp_nodes.at[id].parent, location.function, location.file, location.line, location.flags};
        void *entry;
        if (!append_symbol(location.function) || !append_symbol(location.file) ||
            !(entry = append(HP_ENTRY_STACK, sizeof row)))
            return false;
        memcpy(entry, row, sizeof row);
        hp_nodes.at[id].recorded_in = current.number;
    }
    hp_site_entry *row = append(HP_ENTRY_SITE, sizeof *row);
    if (row == NULL)
        return false;
    *row = entry_of(site);
    site->recorded_bytes = site->live_bytes;
    site->recorded_peak = site->peak_bytes;
    site->recorded_in = current.number;
    site->recorded_at = (uint32_t)((char *)row - current.start);
    return true;
}

static bool append_portion(hp_portion *portion, size_t room)
{
    uint32_t set = portion->labels;
    size_t size, before = current.used;
    const char *text = hp_label_set_text(set, &size);
    bool has_text = labels_recorded_in[set] == current.number;
    size_t most = 3 * sizeof(hp_entry) + sizeof(hp_portion_entry) + (has_text ? 0 : sizeof set + size);
    if (current.used_by_labels + most > room)
        return false;
    uint32_t *labels = has_text ? NULL : append(HP_ENTRY_LABELS, sizeof set + size);
    if (labels != NULL) {
        *labels = set;
        memcpy(labels + 1, text, size);
        labels_recorded_in[set] = current.number;
    }
    hp_portion_entry *entry = has_text || labels ? append(HP_ENTRY_PORTION, sizeof *entry) : NULL;
    current.used_by_labels += current.used - before;
    if (entry == NULL)
        return false;
    *entry = (hp_portion_entry){hp_row_of_portion(portion), hp_peak.number};
    portion->recorded_bytes = portion->recorded_peak = portion->live_bytes;
    portion->recorded_in = current.number;
    portion->recorded_at = (uint32_t)((char *)entry - current.start);
    return true;
}

static uint64_t worth_of(const hp_portion *portion)
{
    hp_portion_row row = hp_row_of_portion(portion);
    return hp_sites.at[portion->site].recorded_in == current.number ? Py_MAX(row.live_bytes, row.at_peak_bytes) : 0;
}

/* The largest first, a power of two at a time, in half of their room. The rest is for those to come. */
static void append_portions(void)
{
    uint64_t sizes = 0;
    current.used_by_labels = current.least_portion = 0;
    for (size_t index = 1; index < hp_portions.count; index++)
        sizes |= (UINT64_C(1) << 63) >> __builtin_clzll(worth_of(&hp_portions.at[index]) | 1);
    for (int power = 63; power > 0; power--)
        for (size_t index = 1; sizes >> power & 1 && index < hp_portions.count; index++)
            if (worth_of(&hp_portions.at[index]) >> power == 1 &&
                !append_portion(&hp_portions.at[index], LABEL_ROOM / 2)) {
                current.least_portion = UINT64_C(2) << power;
                return;
            }
}

static void publish(hp_recorder_file *file)
{
    uint64_t log = 2 * current.used + (current.start != file->logs);
    current.allowed = 0;
    if (HP_CAN_TOUCH(file->header))
        atomic_store_explicit(&file->header.log, log, memory_order_release);
}

static bool append_sites(uint64_t least_bytes)
{
    current.number++;
    current.used = current.allowed = 0;
    current.least_bytes = least_bytes;
    for (size_t id = 1; id < hp_sites.count; id++) {
        hp_site *site = &hp_sites.at[id];
        if ((site->live_bytes >= least_bytes || hp_site_at_peak(site).live_bytes >= least_bytes) && !append_site(site))
            return false;
    }
    return true;
}

/* Writes the sites afresh into the log that is not in use, and switches to it. */
static void rewrite(hp_recorder_file *file, size_t room_for_sites)
{
    hp_order_stores(); /* a reader that sees this log change must also see that the header has left it */
    current.start = current.start == file->logs ? file->logs + log_capacity : file->logs;
    current.capacity = room_for_sites;
    if (!append_sites(0)) {
        hp_count(&rewrites, 1);
        for (uint64_t least = 1; !append_sites(least);)
            least = Py_MAX(2 * least, hp_live_bytes / 65536);
        current.began = hp_monotonic_ns();
    }
    current.capacity = log_capacity;
    append_portions();
    needs_rewrite = needs_room_for_labels = false;
    publish(file);
}

void hp_log_begin(hp_recorder_file *file, size_t capacity)
{
    log_capacity = capacity;
    current.start = NULL;
    late_count = 0;
    for (size_t id = 1; id < hp_sites.count; id++)
        hp_sites.at[id].is_late = false;
    rewrite(file, SITE_ROOM);
}

/* Word by word, so that each figure is either the old one or the new. From the end, so that those of the peak are
 * there before its number, and that before the live ones change. */
static void update(hp_site *site)
{
    volatile uint64_t *copy = (uint64_t *)(current.start + site->recorded_at);
    hp_site_entry row = entry_of(site);
    site->recorded_bytes = site->live_bytes;
    site->recorded_peak = site->peak_bytes;
    if (site->recorded_in == current.number && hp_faults_allow((void *)copy, sizeof row))
        for (size_t i = sizeof row / sizeof *copy; i-- > 0;)
            copy[i] = ((const uint64_t *)&row)[i];
}

void hp_log_catch_up(hp_recorder_file *file)
{
    while (late_count > 0) {
        hp_site *site = &hp_sites.at[late_sites[--late_count]];
        site->is_late = false;
        update(site);
    }
    if (needs_rewrite)
        rewrite(file, SITE_ROOM);
    else if (needs_room_for_labels) /* the sites keep what they have */
        rewrite(file, Py_MAX(SITE_ROOM, current.used - current.used_by_labels));
}

/* Temporaries come and go by a sample or two, thousands of times a second. But a copy never claims more than
 * is live, and a site at a new peak can't wait. */
static bool can_wait(hp_site *site)
{
    uint64_t lag = 2 * (uint64_t)hp_sampling.last_interval;
    if (site->peak_bytes > site->recorded_peak || site->live_bytes < site->recorded_bytes ||
        site->live_bytes > site->recorded_bytes + lag)
        return false;
    if (!site->is_late && late_count < Py_ARRAY_LENGTH(late_sites)) {
        late_sites[late_count++] = (uint32_t)(site - hp_sites.at);
        site->is_late = true;
    }
    return site->is_late;
}

void hp_log_copy_site(hp_site *site)
{
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL && site->recorded_in == current.number) {
        if (!can_wait(site))
            update(site);
        return;
    }
    site->recorded_bytes = site->live_bytes;
    if (file == NULL || site->live_bytes < Py_MIN(current.least_bytes, hp_live_bytes / 256))
        return;
    if (!needs_rewrite && append_site(site))
        publish(file);
    else if (hp_monotonic_ns() - current.began >= REWRITE_SPACING_NS)
        rewrite(file, SITE_ROOM);
    else
        needs_rewrite = true;
}

/* As with a site, a copy never claims more than is live, and a new peak can't wait. */
static void update_portion(hp_portion *portion)
{
    uint64_t live = portion->live_bytes, recorded = portion->recorded_bytes;
    if (live <= portion->recorded_peak && recorded <= live && live <= recorded + 2 * (uint64_t)hp_sampling.last_interval)
        return;
    volatile hp_portion_entry *copy = (hp_portion_entry *)(current.start + portion->recorded_at);
    portion->recorded_bytes = live;
    portion->recorded_peak = Py_MAX(portion->recorded_peak, live);
    if (hp_faults_allow((void *)copy, sizeof *copy)) {
        copy->row.at_peak_bytes = hp_row_of_portion(portion).at_peak_bytes;
        copy->peak_number = hp_peak.number;
        copy->row.live_bytes = live;
    }
}

void hp_log_copy_portion(hp_portion *portion)
{
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL && portion->recorded_in == current.number) {
        update_portion(portion);
        return;
    }
    portion->recorded_bytes = portion->live_bytes;
    if (file == NULL || needs_rewrite || worth_of(portion) < Py_MAX(current.least_portion, 1))
        return;
    if (append_portion(portion, LABEL_ROOM))
        publish(file);
    else if (current.used_by_labels > LABEL_ROOM / 2)
        needs_room_for_labels = true;
    else
        needs_rewrite = true;
}
