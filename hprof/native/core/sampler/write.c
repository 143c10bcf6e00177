/* The sampler's part of a snapshot. */
#include "sampler/sampler.h"

#include "base/clock.h"
#include "format/table.h"
#include "sampler/blocks.h"
#include "sampler/capture.h"
#include "sampler/collections.h"
#include "sampler/control.h"
#include "sampler/embedder.h"
#include "sampler/history.h"
#include "sampler/labels.h"
#include "sampler/lock.h"
#include "sampler/peak.h"
#include "sampler/portions.h"
#include "sampler/rows.h"
#include "sampler/sites.h"
#include "sampler/slices.h"
#include "sampler/symbols.h"

#define OPEN(table, writer, name, columns)                                                                   \
    hp_table_open(table, writer, name, columns, Py_ARRAY_LENGTH(columns))

static hp_block block_of(const hp_record *record)
{
    return (hp_block){(void *)record->address,
                      record->size,
                      hp_is_native(record) ? HP_SAMPLE_NATIVE : HP_SAMPLE_OBJECT,
                      record->origin == HP_FROM_OBJECT,
                      record->origin,
                      record->interval};
}

bool hp_block_at(const void *address, hp_block *block)
{
    if (hp_live_blocks.tracked == 0 && !hp_might_be_sampled(address))
        return false;
    uint16_t heap = hp_is_heap_key((uintptr_t)address) ? hp_heap_of_key((uintptr_t)address) : 0;
    const hp_record *record = hp_blocks_find((uintptr_t)address, heap);
    if (record == NULL && (record = hp_blocks_find((uintptr_t)address, HP_MAPPING_SPACE)) == NULL)
        return false;
    *block = block_of(record);
    return true;
}

void hp_each_block(void (*visit)(const hp_block *block, void *context), void *context)
{
    HP_EACH_BLOCK(record)
        if (record->origin != HP_FROM_EMBEDDER) {
            hp_block block = block_of(record);
            visit(&block, context);
        }
}

/* `row` is a struct or an array with a uint64_t for each column. */
static void put_row(hp_table *table, const void *row)
{
    for (int column = 0; column < table->column_count; column++) {
        uint64_t value = ((const uint64_t *)row)[column];
        if (table->columns[column].coding == HP_DELTA)
            hp_table_put_delta(table, column, value);
        else
            hp_table_put(table, column, value);
    }
    hp_table_end_row(table);
}

static void write_settings(hp_writer *writer)
{
    hp_record_begin(writer, "sampling");
    hp_put_map(writer, 5);
    hp_put_uint_field(writer, "interval", hp_sampling.last_interval);
    hp_put_uint_field(writer, "stack_depth", (uint64_t)hp_stack_depth);
    hp_put_text(writer, "native");
    hp_put_bool(writer, hp_sampling.native);
    hp_put_text(writer, "tracking");
    hp_put_bool(writer, hp_is_tracking);
    hp_put_uint_field(writer, "stack_interval_ns", hp_sampling.stack_interval_ns);
    hp_record_end(writer);
}

static void write_peak(hp_writer *writer)
{
    hp_record_begin(writer, "peak");
    hp_put_map(writer, 3);
    hp_put_uint_field(writer, "time_ns", hp_peak.time_ns);
    hp_put_uint_field(writer, "rss_bytes", hp_peak.rss_bytes);
    hp_put_uint_field(writer, "rss_time_ns", hp_peak.rss_time_ns);
    hp_record_end(writer);
}

static void write_symbols(hp_writer *writer)
{
    static const hp_column columns[] = {{"id", HP_DELTA}, {"text", HP_TEXT}};
    hp_table table;
    if (!OPEN(&table, writer, "symbols", columns))
        return;
    for (size_t id = 1; id < hp_symbols.count; id++) {
        hp_table_put_delta(&table, 0, id);
        hp_table_put_text(&table, 1, hp_symbol_text.at + hp_symbols.at[id].start, hp_symbols.at[id].size);
        hp_table_end_row(&table);
    }
    hp_table_close(&table);
}

static void write_stacks(hp_writer *writer)
{
    static const hp_column columns[] = {{"id", HP_DELTA},    {"parent", HP_DELTA}, {"function", HP_VARINT},
                                        {"file", HP_VARINT}, {"line", HP_VARINT},  {"flags", HP_VARINT}};
    hp_table table;
    if (!OPEN(&table, writer, "stacks", columns))
        return;
    for (size_t id = 1; id < hp_nodes.count; id++) {
        hp_location location = hp_nodes.at[id].location;
        put_row(&table, (uint64_t[]){id, hp_nodes.at[id].parent, location.function, location.file, location.line,
                                     location.flags});
    }
    hp_table_close(&table);
}

static void write_sites(hp_writer *writer)
{
    static const hp_column columns[] = {
        {"stack", HP_DELTA},       {"native", HP_VARINT},          {"heap", HP_VARINT},
        {"live_bytes", HP_VARINT}, {"live_error", HP_VARINT},      {"live_count", HP_VARINT},
        {"peak_bytes", HP_VARINT}, {"allocated_bytes", HP_VARINT}, {"allocated_count", HP_VARINT}};
    hp_table table;
    if (!OPEN(&table, writer, "sites", columns))
        return;
    for (size_t id = 1; id < hp_sites.count; id++) {
        hp_site_row row = hp_row_of_site(&hp_sites.at[id]);
        put_row(&table, &row);
    }
    hp_table_close(&table);
}

static void write_peak_sites(hp_writer *writer)
{
    static const hp_column columns[] = {{"stack", HP_DELTA},       {"native", HP_VARINT},     {"heap", HP_VARINT},
                                        {"live_bytes", HP_VARINT}, {"live_error", HP_VARINT}, {"live_count", HP_VARINT},
                                        {"newest_ns", HP_DELTA}};
    hp_table table;
    if (!OPEN(&table, writer, "peak_sites", columns))
        return;
    for (size_t id = 1; id < hp_sites.count; id++) {
        const hp_site *site = &hp_sites.at[id];
        hp_peak_row held = hp_site_at_peak(site);
        if (held.live_bytes != 0)
            put_row(&table, (uint64_t[]){site->stack, site->native, site->heap, held.live_bytes, held.live_error,
                                         held.live_count, held.newest_ns});
    }
    hp_table_close(&table);
}

static void write_site_times(hp_writer *writer)
{
    static const hp_column columns[] = {
        {"stack", HP_DELTA}, {"first_ns", HP_DELTA}, {"peak_ns", HP_DELTA}, {"longest_life_ns", HP_VARINT}};
    hp_table table;
    if (!OPEN(&table, writer, "site_times", columns))
        return;
    for (size_t id = 1; id < hp_sites.count; id++) {
        const hp_site *site = &hp_sites.at[id];
        if (site->live_bytes != 0 || hp_site_at_peak(site).live_bytes != 0)
            put_row(&table,
                    (uint64_t[]){site->stack, site->times.first_ns, site->times.peak_ns, site->times.longest_life_ns});
    }
    hp_table_close(&table);
}

static void write_labels(hp_writer *writer)
{
    static const hp_column columns[] = {{"id", HP_DELTA}, {"key", HP_TEXT}, {"value", HP_TEXT}};
    hp_table table;
    if (hp_label_set_count == 1 || !OPEN(&table, writer, "labels", columns))
        return;
    for (uint32_t set = 1; set < hp_label_set_count; set++) {
        size_t size;
        for (const char *text = hp_label_set_text(set, &size), *end = text + size; text < end;) {
            hp_table_put_delta(&table, 0, set);
            for (int column = 1; column <= 2; column++, text += strlen(text) + 1)
                hp_table_put_text(&table, column, text, strlen(text));
            hp_table_end_row(&table);
        }
    }
    hp_table_close(&table);
}

static void write_site_labels(hp_writer *writer)
{
    static const hp_column columns[] = {{"stack", HP_DELTA},   {"native", HP_VARINT},     {"heap", HP_VARINT},
                                        {"labels", HP_VARINT}, {"live_bytes", HP_VARINT}, {"at_peak_bytes", HP_VARINT}};
    hp_table table;
    if (hp_portions.count == 0 || !OPEN(&table, writer, "site_labels", columns))
        return;
    for (size_t index = 1; index < hp_portions.count; index++) {
        hp_portion_row row = hp_row_of_portion(&hp_portions.at[index]);
        if (row.live_bytes != 0 || row.at_peak_bytes != 0)
            put_row(&table, &row);
    }
    hp_table_close(&table);
}

static void write_samples(hp_writer *writer)
{
    static const hp_column columns[] = {
        {"kind", HP_VARINT},   {"time_ns", HP_DELTA}, {"thread_id", HP_DELTA}, {"interpreter_id", HP_VARINT},
        {"state", HP_VARINT},  {"stack", HP_DELTA},   {"id", HP_DELTA},        {"heap", HP_VARINT},
        {"address", HP_DELTA}, {"size", HP_VARINT},   {"interval", HP_VARINT}, {"labels", HP_VARINT}};
    hp_table table;
    if (!OPEN(&table, writer, "samples", columns))
        return;
    HP_EACH_BLOCK(block) {
        hp_sample_row row = hp_row_of_block(block);
        put_row(&table, &row);
    }
    for (size_t i = 0; i < hp_stack_samples.count; i++) {
        hp_sample_row row = hp_row_of_stack_sample(&hp_stack_samples.at[i]);
        put_row(&table, &row);
    }
    hp_table_close(&table);
}

static void write_history(hp_writer *writer)
{
    static const hp_column timeline[] = {{"time_ns", HP_DELTA},
                                         {"rss_bytes", HP_DELTA},
                                         {"used_bytes", HP_DELTA},
                                         {"limit_bytes", HP_DELTA},
                                         {"live_bytes", HP_DELTA}};
    static const hp_column collections[] = {{"time_ns", HP_DELTA},
                                            {"generation", HP_VARINT},
                                            {"collected", HP_VARINT},
                                            {"duration_ns", HP_VARINT}};
    hp_table table;
    if (!OPEN(&table, writer, "timeline", timeline))
        return;
    for (size_t i = 0; i < hp_timeline.count; i++)
        put_row(&table, &hp_timeline.at[i].memory);
    hp_table_close(&table);
    if (!OPEN(&table, writer, "collections", collections))
        return;
    for (size_t i = 0; i < hp_collections.count; i++)
        put_row(&table, &hp_collections.at[i]);
    hp_table_close(&table);
}

static void write_work(hp_writer *writer)
{
    static const hp_column columns[] = {
        {"time_ns", HP_DELTA}, {"cpu_ns", HP_DELTA}, {"waits", HP_DELTA}, {"last_id", HP_DELTA}};
    hp_table table;
    if (!OPEN(&table, writer, "work", columns))
        return;
    for (size_t i = 0; i < hp_timeline.count; i++) {
        const hp_moment *moment = &hp_timeline.at[i];
        put_row(&table, (uint64_t[]){moment->memory.time_ns, moment->work.cpu_ns, moment->work.waits, moment->last_id});
    }
    hp_table_close(&table);
}

static void write_slices(hp_writer *writer)
{
    static const hp_column columns[] = {{"time_ns", HP_DELTA}, {"last_id", HP_DELTA}};
    hp_table table;
    if (!hp_is_tracking || !OPEN(&table, writer, "slices", columns))
        return;
    for (size_t i = 0; i < hp_closed_slices.count; i++)
        put_row(&table, (uint64_t[]){hp_closed_slices.at[i].row.end_ns, hp_closed_slices.at[i].row.last_id});
    put_row(&table, (uint64_t[]){hp_unix_ns(), hp_open_slice.last_id});
    hp_table_close(&table);
}

void hp_sampler_write(hp_writer *writer)
{
    hp_lock_tables();
    hp_tables_publish_counts();
    hp_collections_poll();
    write_settings(writer);
    write_peak(writer);
    write_symbols(writer);
    write_stacks(writer);
    write_sites(writer);
    write_peak_sites(writer);
    write_site_times(writer);
    write_labels(writer);
    write_site_labels(writer);
    write_history(writer);
    write_work(writer);
    write_samples(writer);
    write_slices(writer);
    hp_unlock_tables();
}
