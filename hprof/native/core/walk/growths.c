/* The `growths` table: where the program was each time that a container's table grew. */
#include "walk/walk.h"

#include "sampler/followed.h"

static const hp_followed *followed_at(const void *start)
{
    return hp_might_be_sampled(start) ? hp_followed_at((uintptr_t)start) : NULL;
}

/* The entry is the one that is now where the growth put its own. Either part may be NULL. */
static void write_growth(hp_growth growth, PyObject *key, PyObject *value)
{
    hp_table *table = &hp_walk.growths;
    hp_table_put_address(table, 0, hp_walk.row.address);
    hp_table_put(table, 1, growth.stack);
    hp_table_put_delta(table, 2, growth.time_ns);
    hp_table_put(table, 3, growth.entries);
    hp_table_put(table, 4, growth.frames_that_ran);
    hp_table_put(table, 5, growth.was_undone);
    hp_table_put_address(table, 6, hp_is_address(key) ? key : NULL);
    hp_table_put_address(table, 7, hp_is_address(value) ? value : NULL);
    hp_table_end_row(table);
}

void hp_describe_growths(hp_buffer buffer, hp_entries entries)
{
    const hp_followed *table = followed_at(buffer.start);
    if (table == NULL || (buffer.size != 0 && buffer.size != table->size) || table->count < 2)
        return;
    for (int i = 0; i < table->count; i++) {
        hp_growth growth = table->growths[i];
        PyObject *value = growth.entries < entries.count ? entries.values[growth.entries * entries.value_stride] : NULL;
        if (table->has_cause && i == table->count - 1)
            growth.was_undone = value == NULL;
        write_growth(growth, value && entries.keys ? entries.keys[growth.entries * entries.key_stride] : NULL, value);
    }
}

const void *hp_describe_deque_growth(const void *block, PyObject *first, const void *neighbour)
{
    const hp_followed *table = followed_at(block), *before = neighbour;
    if (table == NULL || table->count == 0)
        return neighbour;
    hp_growth growth = table->growths[0];
    growth.frames_that_ran = before ? (uint8_t)hp_frames_that_ran(&before->progress, &table->progress) : 0;
    write_growth(growth, NULL, first);
    return table;
}
