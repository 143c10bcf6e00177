/* Counts the different values in a sample of the rows of a column of text. Only the counts are written.
 * As in duplicates.c, all the memory is static. */
#include "walk/details.h"
#include "walk/duplicates.h"

#define LEAST_ROWS 2048
#define MOST_COLUMNS 1024
#define ROWS_PER_SAMPLE 128
#define LEAST_SAMPLES 128
#define MOST_SAMPLES 4096
#define ALL_SAMPLES (256 * 1024) /* of all columns; past it, each gets the least */
#define SEEN_AGAIN 1

typedef struct {
    hp_column_rows rows;
    uint64_t node, sampled, values, singles, own_bytes;
    hp_name name;
} counts;

static counts counted[MOST_COLUMNS];
static size_t column_count, all_samples;

bool hp_is_worth_counting(uint64_t rows)
{
    return rows >= LEAST_ROWS && rows >> 40 == 0 && column_count < MOST_COLUMNS && !hp_walk.request->is_partly_in_swap;
}

/* Returns how often the hash was seen before: 0, 1, or 2 for more. */
static int see(uint32_t *seen, size_t slots, uint64_t hash)
{
    uint32_t key = ((uint32_t)hash | 2) & ~(uint32_t)SEEN_AGAIN;
    size_t i = (hash >> 32) * slots >> 32;
    while (seen[i] != 0 && (seen[i] & ~(uint32_t)SEEN_AGAIN) != key)
        i = i + 1 == slots ? 0 : i + 1;
    int before = seen[i] == 0 ? 0 : seen[i] == key ? 1 : 2;
    seen[i] = before ? key | SEEN_AGAIN : key;
    return before;
}

void hp_count_column(hp_column_rows rows, hp_name name, hp_cell_reader *read, void *column)
{
    static uint32_t seen[2 * MOST_SAMPLES];
    counts found = {rows, .node = hp_walk.objects.rows + 1, .name = name};
    uint64_t wanted = all_samples < ALL_SAMPLES ? rows.count / ROWS_PER_SAMPLE : 0, random = 0;
    wanted = Py_MIN(Py_MAX(wanted, LEAST_SAMPLES), MOST_SAMPLES);
    memset(seen, 0, 2 * wanted * sizeof *seen);
    for (uint64_t i = 0; i < wanted; i++, all_samples++) {
        uint64_t row = i * rows.count / wanted + hp_next_random(&random) % (rows.count / wanted);
        hp_cell cell = read(column, row);
        found.own_bytes += cell.own_bytes;
        if (cell.text == NULL)
            continue;
        /* A long value is not read. It counts as unlike any other. */
        int before = see(seen, 2 * wanted, cell.size <= HP_LONGEST_HASHED
                                               ? hp_hash_of_value(cell.text, cell.size)
                                               : hp_hash_of_value((const char *)&cell.text, sizeof cell.text));
        found.sampled++;
        found.values += before == 0;
        found.singles += before == 0 ? 1 : before == 1 ? (uint64_t)-1 : 0;
    }
    found.own_bytes = found.own_bytes * rows.count / wanted;
    if (found.values < found.sampled)
        counted[column_count++] = found;
    hp_heartbeat++;
}

void hp_columns_begin(void)
{
    column_count = all_samples = 0;
}

uint64_t hp_most_bytes_of_columns(void)
{
    return 512 + 64 * column_count;
}

void hp_write_columns(void)
{
    static const hp_column columns[] = {
        {"node", HP_VARINT},  {"name", HP_VARINT},    {"rows", HP_VARINT},    {"address", HP_DELTA},
        {"step", HP_VARINT},  {"bytes", HP_VARINT},   {"sampled", HP_VARINT}, {"values", HP_VARINT},
        {"singles", HP_VARINT}, {"flags", HP_VARINT},
    };
    static hp_table table;
    if (column_count == 0 || !hp_open_if_room(&table, "columns", columns, Py_ARRAY_LENGTH(columns)))
        return;
    for (const counts *each = counted; each < counted + column_count; each++) {
        hp_table_put(&table, 0, each->node);
        hp_table_put(&table, 1, each->name);
        hp_table_put(&table, 2, each->rows.count);
        hp_table_put_delta(&table, 3, (uintptr_t)each->rows.start);
        hp_table_put(&table, 4, each->rows.step);
        hp_table_put(&table, 5, each->rows.bytes + each->own_bytes);
        hp_table_put(&table, 6, each->sampled);
        hp_table_put(&table, 7, each->values);
        hp_table_put(&table, 8, each->singles);
        hp_table_put(&table, 9, each->rows.flags);
        hp_table_end_row(&table);
    }
    hp_table_close(&table);
}
