/* Adds up a stretch of nodes by their group and type. */
#include "arrays.h"

#define BLOCK 256

typedef struct {
    hp_array groups, types, flags, amounts; /* by node */
    hp_array first_cell, column;            /* by group and by type: their sum is a node's cell */
    uint64_t skipped;
    hp_array totals; /* for each cell, its count and its amount */
} sheet;

static inline void widen_as(hp_array values, int item_size, Py_ssize_t start, int count, uint64_t *out)
{
    values.item_size = item_size;
    for (int i = 0; i < count; i++)
        out[i] = hp_item(values, start + i);
}

/* So that the loop below need not ask for four widths at each node. */
static void widen(hp_array values, Py_ssize_t start, int count, uint64_t *out)
{
    if (values.item_size == 1)
        widen_as(values, 1, start, count, out);
    else if (values.item_size == 2)
        widen_as(values, 2, start, count, out);
    else if (values.item_size == 4)
        widen_as(values, 4, start, count, out);
    else
        widen_as(values, 8, start, count, out);
}

static bool add_up(const sheet in)
{
    const uint64_t *first_cell = in.first_cell.items, *column = in.column.items;
    uint64_t *totals = in.totals.items, groups[BLOCK], types[BLOCK], flags[BLOCK], amounts[BLOCK];
    for (Py_ssize_t start = 0; start < in.groups.length; start += BLOCK) {
        int count = (int)Py_MIN(BLOCK, in.groups.length - start);
        widen(in.groups, start, count, groups);
        widen(in.types, start, count, types);
        widen(in.flags, start, count, flags);
        widen(in.amounts, start, count, amounts);
        for (int i = 0; i < count; i++) {
            if (groups[i] >= (uint64_t)in.first_cell.length || types[i] >= (uint64_t)in.column.length)
                return false;
            uint64_t cell = first_cell[groups[i]] + column[types[i]];
            if (cell >= (uint64_t)in.totals.length / 2)
                return false;
            if ((flags[i] & in.skipped) == 0) {
                totals[2 * cell] += 1;
                totals[2 * cell + 1] += amounts[i];
            }
        }
    }
    return true;
}

static PyObject *tally(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *groups, *types, *flags, *amounts, *first_cell, *column, *totals;
    unsigned long long skipped;
    if (!PyArg_ParseTuple(args, "OOOOOOKO", &groups, &types, &flags, &amounts, &first_cell, &column, &skipped, &totals))
        return NULL;
    hp_arrays arrays = {0};
    sheet in = {.groups = hp_borrow(&arrays, groups, HP_ANY, HP_ANY), .skipped = skipped};
    in.types = hp_borrow(&arrays, types, HP_ANY, in.groups.length);
    in.flags = hp_borrow(&arrays, flags, HP_ANY, in.groups.length);
    in.amounts = hp_borrow(&arrays, amounts, HP_ANY, in.groups.length);
    in.first_cell = hp_borrow(&arrays, first_cell, 8, HP_ANY);
    in.column = hp_borrow(&arrays, column, 8, HP_ANY);
    in.totals = hp_borrow_writable(&arrays, totals, 8, HP_ANY);
    bool is_in_range = true;
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        is_in_range = add_up(in);
        Py_END_ALLOW_THREADS
    }
    if (!is_in_range)
        hp_reject(&arrays, "an index is out of range");
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_tally_methods[] = {
    {"tally", tally, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
