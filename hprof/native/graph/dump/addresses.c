/* Finds the node at an address, in six bytes for each node of a usual heap.
 *
 * Each page that has an object has a bitmap of the places where one starts. An address's rank among all the set bits
 * is the index of its node in the caller's array. Neighbours thus share their cache lines, and a dump's references
 * are mostly to neighbours. One thread adds the addresses and ranks them. After that the map does not change, and
 * any number of threads may use it. */
#include <errno.h>
#include <stdlib.h>

#include "arrays.h"

#define PAGE_BITS 12
#define WORDS ((1 << PAGE_BITS) / 8 / 64)
#define NAME "hprof addresses"

typedef struct {
    uint64_t key;
    uint32_t rank;          /* the bits in all earlier pages */
    uint16_t before[WORDS]; /* and those in this page's earlier words */
    uint64_t bits[WORDS];
} page;

typedef struct {
    page *pages;     /* with room for half as many as there are slots */
    uint32_t *slots; /* a page's index plus one, or 0 */
    size_t page_count, mask;
    uint64_t seed; /* random, so that a file can't be built to collide */
    bool is_ranked;
    Py_ssize_t address_count; /* once it is ranked */
} map;

/* Addresses that are no multiples of 8, as an embedder's may be, have pages of their own. */
static inline uint64_t key_of(uint64_t address)
{
    return address >> PAGE_BITS | address << 61;
}

static inline uint32_t *slot_of(const map *in, uint64_t key)
{
    uint64_t hash = (key ^ in->seed) * 0xD6E8FEB86659FD93u;
    for (size_t i = (size_t)((hash ^ hash >> 32) * 0xD6E8FEB86659FD93u >> 32);; i++) {
        uint32_t *slot = &in->slots[i & in->mask];
        if (*slot == 0 || in->pages[*slot - 1].key == key)
            return slot;
    }
}

/* The pages that one call has met lately, which spare it most of the hashing. */
#define RECENT 1024
typedef struct {
    uint64_t key; /* inverted, so that none is 0 */
    uint32_t slot;
} recent;

static inline uint32_t page_number(const map *in, recent *known, uint64_t key)
{
    recent *entry = &known[key % RECENT];
    if (entry->key != ~key || entry->slot == 0)
        *entry = (recent){~key, *slot_of(in, key)};
    return entry->slot;
}

static inline unsigned count_bits(uint64_t word)
{
    word -= word >> 1 & 0x5555555555555555u;
    word = (word & 0x3333333333333333u) + (word >> 2 & 0x3333333333333333u);
    return (unsigned)(((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0Fu) * 0x0101010101010101u >> 56);
}

/* -1 for an address that was not added. */
static inline Py_ssize_t rank_of(const map *in, recent *known, uint64_t address)
{
    uint32_t number = page_number(in, known, key_of(address));
    if (number == 0)
        return -1;
    const page *at = &in->pages[number - 1];
    size_t word = address / 8 / 64 % WORDS;
    uint64_t up_to = at->bits[word] << (63 - address / 8 % 64);
    return up_to >> 63 ? (Py_ssize_t)at->rank + at->before[word] + count_bits(up_to) - 1 : -1;
}

static bool grow(map *in, size_t slot_count)
{
    page *pages = realloc(in->pages, slot_count / 2 * sizeof *pages);
    uint32_t *slots = pages ? calloc(slot_count, sizeof *slots) : NULL;
    in->pages = pages ? pages : in->pages;
    if (slots == NULL)
        return false;
    free(in->slots);
    in->slots = slots;
    in->mask = slot_count - 1;
    for (size_t i = 0; i < in->page_count; i++)
        *slot_of(in, pages[i].key) = (uint32_t)i + 1;
    return true;
}

static bool add_all(map *in, const uint64_t *addresses, Py_ssize_t count)
{
    recent known[RECENT] = {{0}};
    for (Py_ssize_t i = 0; i < count; i++) {
        uint64_t address = addresses[i], key = key_of(address);
        uint32_t number = page_number(in, known, key);
        if (number == 0) {
            if (in->page_count == INT32_MAX || (in->page_count > in->mask / 2 && !grow(in, 2 * (in->mask + 1))))
                return false;
            in->pages[in->page_count++] = (page){.key = key};
            number = *slot_of(in, key) = (uint32_t)in->page_count;
        }
        in->pages[number - 1].bits[address / 8 / 64 % WORDS] |= (uint64_t)1 << address / 8 % 64;
    }
    return true;
}

static void destroy(map *in)
{
    if (in != NULL) {
        free(in->pages);
        free(in->slots);
    }
    free(in);
}

static void destroy_capsule(PyObject *capsule)
{
    destroy(PyCapsule_GetPointer(capsule, NAME));
}

static PyObject *addresses_new(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "K", &seed))
        return NULL;
    map *in = calloc(1, sizeof *in);
    PyObject *capsule = in && grow(in, 256) ? PyCapsule_New(in, NAME, destroy_capsule) : PyErr_NoMemory();
    if (capsule == NULL)
        destroy(in);
    else
        in->seed = seed;
    return capsule;
}

static map *borrow_map(hp_arrays *arrays, PyObject *capsule, bool is_ranked)
{
    map *in = PyCapsule_GetPointer(capsule, NAME);
    if (in == NULL)
        arrays->failed = true;
    else if (in->is_ranked != is_ranked)
        hp_reject(arrays, is_ranked ? "the addresses are not ranked yet" : "the addresses are ranked already");
    return in;
}

static PyObject *addresses_add(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule, *addresses_object;
    if (!PyArg_ParseTuple(args, "OO", &capsule, &addresses_object))
        return NULL;
    hp_arrays arrays = {0};
    map *in = borrow_map(&arrays, capsule, false);
    hp_array addresses = hp_borrow(&arrays, addresses_object, 8, HP_ANY);
    bool has_room = true;
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        has_room = add_all(in, addresses.items, addresses.length);
        Py_END_ALLOW_THREADS
    }
    if (!has_room)
        hp_fail(&arrays, ENOMEM);
    return hp_finish(&arrays, 0);
}

static PyObject *addresses_rank(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    hp_arrays arrays = {0};
    map *in = borrow_map(&arrays, capsule, false);
    if (arrays.failed)
        return NULL;
    for (page *each = in->pages; each < in->pages + in->page_count; each++) {
        each->rank = (uint32_t)in->address_count;
        for (int word = 0; word < WORDS; word++) {
            each->before[word] = (uint16_t)(in->address_count - each->rank);
            in->address_count += count_bits(each->bits[word]);
        }
    }
    in->is_ranked = true;
    return hp_finish(&arrays, in->address_count);
}

static PyObject *addresses_place(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule, *nodes_object, *addresses_object;
    int first;
    if (!PyArg_ParseTuple(args, "OOOi", &capsule, &nodes_object, &addresses_object, &first))
        return NULL;
    hp_arrays arrays = {0};
    const map *in = borrow_map(&arrays, capsule, true);
    uint32_t *nodes = hp_borrow_writable(&arrays, nodes_object, 4, in ? in->address_count : 0).items;
    hp_array addresses = hp_borrow(&arrays, addresses_object, 8, HP_ANY);
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        recent known[RECENT] = {{0}};
        for (Py_ssize_t i = addresses.length - 1, rank; i >= 0; i--) /* so that the first of equals wins */
            if ((rank = rank_of(in, known, ((const uint64_t *)addresses.items)[i])) >= 0)
                nodes[rank] = (uint32_t)first + (uint32_t)i;
        Py_END_ALLOW_THREADS
    }
    return hp_finish(&arrays, 0);
}

static PyObject *addresses_find(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule, *nodes_object, *wanted_object, *out_object;
    if (!PyArg_ParseTuple(args, "OOOO", &capsule, &nodes_object, &wanted_object, &out_object))
        return NULL;
    hp_arrays arrays = {0};
    const map *in = borrow_map(&arrays, capsule, true);
    const int32_t *nodes = hp_borrow(&arrays, nodes_object, 4, in ? in->address_count : 0).items;
    hp_array wanted = hp_borrow(&arrays, wanted_object, 8, HP_ANY);
    int32_t *out = hp_borrow_writable(&arrays, out_object, 4, wanted.length).items;
    if (!arrays.failed) {
        Py_BEGIN_ALLOW_THREADS
        recent known[RECENT] = {{0}};
        /* Two loops, so that the misses of the second overlap. */
        for (Py_ssize_t i = 0; i < wanted.length; i++)
            out[i] = (int32_t)rank_of(in, known, ((const uint64_t *)wanted.items)[i]);
        for (Py_ssize_t i = 0; i < wanted.length; i++)
            out[i] = out[i] < 0 ? 0 : nodes[out[i]];
        Py_END_ALLOW_THREADS
    }
    return hp_finish(&arrays, 0);
}

PyMethodDef hp_addresses_methods[] = {
    {"addresses_new", addresses_new, METH_VARARGS, NULL},
    {"addresses_add", addresses_add, METH_VARARGS, NULL},
    {"addresses_rank", addresses_rank, METH_O, NULL},
    {"addresses_place", addresses_place, METH_VARARGS, NULL},
    {"addresses_find", addresses_find, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
