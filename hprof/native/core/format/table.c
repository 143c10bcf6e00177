#include "format/table.h"

#include <errno.h>
#include <string.h>

#include "base/pages.h"

_Static_assert(HP_MAX_COLUMNS * (HP_COLUMN_CAPACITY + 256) < HP_RECORD_CAPACITY, "a chunk fits in a record");

_Static_assert(HP_ROWS_BETWEEN_CHECKS * 10 <= HP_MAX_TEXT, "numbers fit between two checks");

static const char *const coding_names[] = {
    [HP_VARINT] = "varint", [HP_DELTA] = "delta", [HP_DELTA8] = "delta8", [HP_TEXT] = "text"};

static uint8_t *column_start(const hp_table *table, int column)
{
    return table->buffer + (size_t)column * HP_COLUMN_CAPACITY;
}

static void begin_chunk(hp_table *table)
{
    for (int column = 0; column < table->column_count; column++) {
        table->cursors[column].next = column_start(table, column);
        table->cursors[column].full = column_start(table, column) + HP_COLUMN_FULL;
        table->cursors[column].previous = 0;
    }
    table->flushed_rows = table->rows;
    table->has_full_text = false;
}

bool hp_table_open(hp_table *table, hp_writer *writer, const char *name, const hp_column *columns, int count)
{
    *table = (hp_table){.writer = writer, .name = name, .columns = columns, .column_count = count};
    table->buffer = hp_pages_map((size_t)count * HP_COLUMN_CAPACITY);
    if (table->buffer == NULL) {
        writer->error = writer->error ? writer->error : ENOMEM;
        return false;
    }
    begin_chunk(table);
    return true;
}

void hp_table_put_text(hp_table *table, int column, const char *utf8, size_t size)
{
    if (size > HP_MAX_TEXT) {
        size = HP_MAX_TEXT;
        while (size > 0 && ((uint8_t)utf8[size] & 0xC0) == 0x80) /* cut between characters */
            size--;
    }
    hp_table_put(table, column, size);
    memcpy(table->cursors[column].next, utf8, size);
    table->cursors[column].next += size;
    table->has_full_text |= table->cursors[column].next >= table->cursors[column].full;
}

void hp_table_flush(hp_table *table)
{
    if (table->rows == table->flushed_rows)
        return;
    hp_writer *writer = table->writer;
    hp_record_begin(writer, table->name);
    hp_put_map(writer, 2);
    hp_put_uint_field(writer, "rows", table->rows - table->flushed_rows);
    hp_put_text(writer, "columns");
    hp_put_map(writer, (uint32_t)table->column_count);
    for (int column = 0; column < table->column_count; column++) {
        uint8_t *start = column_start(table, column);
        hp_put_text(writer, table->columns[column].name);
        hp_put_array(writer, 2);
        hp_put_text(writer, coding_names[table->columns[column].coding]);
        hp_put_bytes(writer, start, (size_t)(table->cursors[column].next - start));
    }
    hp_record_end(writer);
    begin_chunk(table);
}

void hp_table_flush_if_full(hp_table *table)
{
    for (int column = 0; column < table->column_count; column++)
        if (table->cursors[column].next >= table->cursors[column].full)
            hp_table_flush(table);
}

void hp_table_close(hp_table *table)
{
    hp_table_flush(table);
    hp_pages_unmap(table->buffer, (size_t)table->column_count * HP_COLUMN_CAPACITY);
    table->buffer = NULL;
}
