/* A hash table from addresses or ids to their rows.
 *
 * A slot holds a row plus one, or 0 if free; the keys stay in the caller's array. The bits that rows leave
 * unused hold a tag of the key, which spares a look at most keys that don't match. Neighbouring keys get
 * neighbouring slots, at every probe, because a heap's objects and references are mostly in address order
 * and a cache miss for each would take most of the time of loading. The caller picks the seed at random,
 * so a file can't be built to collide. */
#include "arrays.h"

#define RUN_BITS 8 /* this many low bits of a shifted key are an offset from the hashed position */
#define RUN (1 << RUN_BITS)
#define AHEAD 16 /* keys, between a prefetch and its use */

typedef struct {
    const uint64_t *keys;
    Py_ssize_t key_count;
    uint32_t *slots;
    uint64_t positions; /* slots, less the last run */
    uint64_t seed;
    int shift; /* low bits that most keys share */
    uint32_t row_mask;
} table;

static inline uint64_t mix(uint64_t value)
{
    value = (value ^ (value >> 32)) * 0xD6E8FEB86659FD93u;
    value = (value ^ (value >> 32)) * 0xD6E8FEB86659FD93u;
    return value >> 32;
}

static inline uint64_t first_run(const table *in, uint64_t key)
{
    return (key >> in->shift >> RUN_BITS) ^ in->seed;
}

static inline uint32_t *slot_in(const table *in, uint64_t run, uint64_t key)
{
    return in->slots + (mix(run) * in->positions >> 32) + (key >> in->shift & (RUN - 1));
}

static inline uint32_t tag_of(const table *in, uint64_t key)
{
    return (uint32_t)(key * 0x9E3779B97F4A7C15u >> 32) & ~in->row_mask;
}

/* The slot that holds `key`, or the free one where it belongs. A third of the slots or more are free. */
static inline uint32_t *probe(const table *in, uint64_t key)
{
    uint32_t tag = tag_of(in, key);
    for (uint64_t run = first_run(in, key);; run += in->seed | 1) {
        uint32_t *slot = slot_in(in, run, key), row = (*slot ^ tag) - 1;
        if (*slot == 0 || (row < (uint64_t)in->key_count && in->keys[row] == key))
            return slot;
    }
}

static inline void prefetch(const table *in, uint64_t key)
{
    HP_PREFETCH(slot_in(in, first_run(in, key), key));
    HP_PREFETCH(slot_in(in, first_run(in, key) + (in->seed | 1), key));
}

static table borrow_table(hp_arrays *arrays, PyObject *keys_object, PyObject *slots_object, uint64_t seed, int shift)
{
    hp_array keys = hp_borrow(arrays, keys_object, 8, HP_ANY);
    hp_array slots = hp_borrow_writable(arrays, slots_object, 4, HP_ANY);
    if (slots.length - RUN <= keys.length + keys.length / 2 || shift < 0 || shift > 4)
        hp_reject(arrays, "the index has too few slots, or a bad shift");
    uint32_t row_mask = 1;
    while (row_mask < (uint64_t)keys.length)
        row_mask = 2 * row_mask + 1;
    return (table){keys.items, keys.length, slots.items, (uint64_t)(slots.length - RUN), seed, shift, row_mask};
}

static PyObject *index_build(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *keys, *slots;
    unsigned long long seed;
    int shift;
    if (!PyArg_ParseTuple(args, "(OOKi)", &keys, &slots, &seed, &shift))
        return NULL;
    hp_arrays arrays = {0};
    table in = borrow_table(&arrays, keys, slots, seed, shift);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t row = 0; row < in.key_count; row++) {
            if (row + AHEAD < in.key_count)
                prefetch(&in, in.keys[row + AHEAD]);
            uint32_t *slot = probe(&in, in.keys[row]);
            if (*slot == 0) /* of equal keys, the first wins */
                *slot = ((uint32_t)row + 1) | tag_of(&in, in.keys[row]);
        }
        Py_END_ALLOW_THREADS
    }
    return hp_finish(&arrays, 0);
}

static PyObject *index_find(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *keys, *slots, *wanted_object, *out_object;
    unsigned long long seed;
    int shift;
    if (!PyArg_ParseTuple(args, "(OOKi)OO", &keys, &slots, &seed, &shift, &wanted_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    table in = borrow_table(&arrays, keys, slots, seed, shift);
    hp_array wanted = hp_borrow(&arrays, wanted_object, HP_ANY, HP_ANY);
    int32_t *out = hp_borrow_writable(&arrays, out_object, 4, wanted.length).items;
    for (Py_ssize_t i = 0; i < wanted.length && !arrays.failed; i++) {
        if (i + AHEAD < wanted.length)
            prefetch(&in, hp_item(wanted, i + AHEAD));
        out[i] = (int32_t)(*probe(&in, hp_item(wanted, i)) & in.row_mask) - 1;
    }
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_index_methods[] = {
    {"index_build", index_build, METH_VARARGS, NULL},
    {"index_find", index_find, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
