/* Streams one table as column chunks. Several tables may be open on one writer.
 * For each row, put one value in every column, then call hp_table_end_row. */
#pragma once

#include "format/writer.h"

#define HP_MAX_COLUMNS 16
#define HP_MAX_TEXT 1024 /* longer text is cut */
#define HP_COLUMN_CAPACITY (28 * 1024)
/* A column past this mark might not hold another text, or so many more numbers, so the chunk ends. */
#define HP_COLUMN_FULL (HP_COLUMN_CAPACITY - HP_MAX_TEXT - 16)
#define HP_ROWS_BETWEEN_CHECKS 64

typedef enum { HP_VARINT, HP_DELTA, HP_DELTA8, HP_TEXT } hp_coding;

typedef struct {
    const char *name;
    hp_coding coding;
} hp_column;

typedef struct {
    hp_writer *writer;
    const char *name;
    const hp_column *columns; /* borrowed */
    int column_count;
    uint8_t *buffer; /* owned: HP_COLUMN_CAPACITY for each column */
    struct {
        uint8_t *next, *full;
        uint64_t previous;
    } cursors[HP_MAX_COLUMNS];
    bool has_full_text;
    uint64_t rows, flushed_rows;
} hp_table;

/* False, with the writer's error set, when there is no memory; then the table must not be used. */
bool hp_table_open(hp_table *table, hp_writer *writer, const char *name, const hp_column *columns, int count);
void hp_table_flush(hp_table *table);
void hp_table_close(hp_table *table);

void hp_table_put_text(hp_table *table, int column, const char *utf8, size_t size);

/* For an HP_VARINT column, and a value below 128. */
static inline void hp_table_put_small(hp_table *table, int column, uint64_t value)
{
    uint8_t *next = table->cursors[column].next;
    table->cursors[column].next = next + 1;
    *next = (uint8_t)value;
}

/* For an HP_VARINT column. */
static inline void hp_table_put(hp_table *table, int column, uint64_t value)
{
    uint8_t *next = table->cursors[column].next;
    for (; value >= 0x80; value >>= 7)
        *next++ = (uint8_t)value | 0x80;
    *next++ = (uint8_t)value;
    table->cursors[column].next = next;
}

/* For an HP_DELTA column. */
static inline void hp_table_put_delta(hp_table *table, int column, uint64_t value)
{
    uint64_t difference = value - table->cursors[column].previous;
    table->cursors[column].previous = value;
    hp_table_put(table, column, (difference << 1) ^ (0 - (difference >> 63)));
}

/* For an HP_DELTA8 column: the address is a multiple of 8. */
static inline void hp_table_put_address(hp_table *table, int column, const void *address)
{
    hp_table_put_delta(table, column, (uintptr_t)address >> 3);
}

void hp_table_flush_if_full(hp_table *table);

static inline void hp_table_end_row(hp_table *table)
{
    if (++table->rows % HP_ROWS_BETWEEN_CHECKS == 0 || table->has_full_text)
        hp_table_flush_if_full(table);
}
