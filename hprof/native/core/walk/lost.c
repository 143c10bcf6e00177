/* Finds cycles of which the collector tracks no part, such as a NumPy array of objects that holds itself.
 *
 * No list has them, and a sample falls on their payload, from which nothing leads back. But each has an
 * object without GC support that refers to others, and that is found by sweeping pymalloc's pools, or
 * mimalloc's slabs. */
#include "walk/hidden.h"

#include "compat/pools.h"
#include "sampler/sampler.h"
#include "walk/native_blocks.h"

#define REGION_BYTES ((uintptr_t)1 << HP_REGION_BITS)
#define REGION_GRAIN 16
#define PROBE_BYTES (HP_ARENA_BYTES / 4)
#define LEAST_IN_POOL 8
#define LEAST_UNCLAIMED_BLOCKS 4
#define BLOCKS_PER_UNCLAIMED 16 /* some of any heap's blocks are the interpreter's own */

static struct {
    uint32_t known_classes, classes; /* a bit for each of pymalloc's sizes */
    hp_marks waiting, seen;          /* regions */
    uint64_t blocks, lost_bytes;
} sweep;

void hp_lost_reset(void)
{
    hp_marks_free(&sweep.waiting);
    hp_marks_free(&sweep.seen);
    sweep.known_classes = 0;
}

void hp_may_be_lost(PyTypeObject *type)
{
    if (!PyType_IS_GC(type) && (size_t)type->tp_basicsize - 1 < 512)
        sweep.known_classes |= UINT32_C(1) << (type->tp_basicsize - 1) / 16;
}

/* All of its instances may be lost, so that the walk has not met one. */
void hp_check_static_type(PyTypeObject *type)
{
    const hp_layouts *all = hp_walk.request->layouts;
    for (size_t i = 0; all != NULL && i < all->count; i++)
        if (all->each[i].holds_references && strcmp(all->each[i].type_name, type->tp_name) == 0)
            hp_may_be_lost(type);
}

HP_READS_ANY_MEMORY
static bool is_lost(PyObject *object)
{
    return hp_has_plausible_count(object) && !hp_is_marked(&hp_walk.reached, object) &&
           hp_is_marked(&hp_walk.reached, object->ob_type) && hp_is_live_object(object) &&
           !PyType_IS_GC(object->ob_type) && hp_preheader_size(object->ob_type) == 0;
}

static void count_block(const hp_block *block, void *Py_UNUSED(context))
{
    sweep.blocks++;
    hp_heartbeat++;
    if (block->may_be_object && block->size >= sizeof(PyObject) && is_lost(block->address))
        sweep.lost_bytes += Py_MAX(block->size, block->interval);
}

static void count_blocks(void *Py_UNUSED(context))
{
    hp_each_block(count_block, NULL);
}

uint64_t hp_lost_bytes(void)
{
    sweep.blocks = sweep.lost_bytes = 0;
    hp_attempt(count_blocks, NULL);
    return sweep.lost_bytes;
}

static bool may_close_a_cycle(PyObject *object, size_t block_bytes)
{
    const hp_type *type = hp_type_of(object);
    if (type == NULL || type->fixed_size > block_bytes)
        return false;
    for (uint32_t i = 0; i < type->layout_count; i++)
        if (type->layouts[i]->holds_references && hp_layout_applies(object, type->layouts[i]))
            return true;
    return type->hidden.library != NULL;
}

static void add_region(uintptr_t start)
{
    if (hp_mark(&sweep.seen, REGION_GRAIN, (void *)start))
        hp_mark(&sweep.waiting, REGION_GRAIN, (void *)start);
}

/* An arena's neighbour may be untouched, and would pass for resident once it is read. */
HP_READS_ANY_MEMORY
static bool is_pool(uintptr_t address, bool follows_pool)
{
    const hp_span *within = hp_heap_span_at(address);
    return within != NULL && within->end - address >= HP_POOL_BYTES && (follows_pool || hp_may_be_resident(address)) &&
           hp_is_pool((const hp_pool_header *)address);
}

static size_t reached_in(const hp_pool_header *pool)
{
    const uint64_t *bitmap = (const uint64_t *)hp_map_get(&hp_walk.reached.regions, (uintptr_t)pool / REGION_BYTES + 1);
    size_t count = 0, first = ((uintptr_t)pool % REGION_BYTES >> HP_GRAIN) / 64;
    for (size_t i = 0; bitmap != NULL && i < (HP_POOL_BYTES >> HP_GRAIN) / 64; i++)
        count += (size_t)__builtin_popcountll(bitmap[first + i]);
    return count;
}

HP_READS_ANY_MEMORY
static void sweep_pool(const hp_pool_header *pool)
{
    if (pool->block_count == 0 || !(sweep.classes >> pool->size_class & 1) || reached_in(pool) == pool->block_count)
        return;
    size_t size = hp_pool_block_bytes(pool), end = Py_MIN(pool->next_offset, HP_POOL_BYTES - size + 1);
    uintptr_t region = (uintptr_t)pool & -REGION_BYTES;
    for (size_t offset = sizeof *pool; offset < end; offset += size) {
        PyObject *object = (PyObject *)((uintptr_t)pool + offset);
        if (is_lost(object) && may_close_a_cycle(object, size)) {
            hp_reach(object);
            /* A neighbour may hold nothing but more of them. */
            add_region(region - REGION_BYTES);
            add_region(region + REGION_BYTES);
        }
    }
}

/* A few probes spare the regions of large objects, whose pages would be read for nothing. The first pools of an arena
 * may all lie between two probes, and are told by the many objects that were reached there. */
static bool has_pools(uintptr_t region)
{
    for (uintptr_t at = region; at < region + REGION_BYTES; at += HP_POOL_BYTES)
        if ((at % PROBE_BYTES == 0 || reached_in((const hp_pool_header *)at) >= LEAST_IN_POOL) && is_pool(at, false))
            return true;
    return false;
}

static void sweep_if_pools(void *region)
{
    uintptr_t start = (uintptr_t)region;
    if (!has_pools(start))
        return;
    bool follows_pool = false;
    for (uintptr_t at = start; at < start + REGION_BYTES; at += HP_POOL_BYTES)
        if ((follows_pool = is_pool(at, follows_pool)))
            sweep_pool((const hp_pool_header *)at);
}

static void sweep_region(void *region)
{
    hp_heartbeat++;
    hp_attempt(sweep_if_pools, region);
}

static void reach_if_lost(PyObject *object, const hp_python_slab *slab)
{
    if (is_lost(object) && may_close_a_cycle(object, slab->block_bytes))
        hp_reach(object);
}

/* A block may be up to a quarter larger than its object. */
static void sweep_slab(const hp_python_slab *slab)
{
    size_t size = slab->block_bytes - slab->object_offset;
    if (!slab->has_objects || slab->has_containers || size - 1 >= 512)
        return;
    uint32_t up_to_size = UINT32_MAX >> (31 - (size - 1) / 16), from_least = UINT32_MAX << (size * 3 / 4) / 16;
    if (sweep.classes & up_to_size & from_least)
        hp_each_unreached_in(slab, reach_if_lost);
}

/* Unless samples show lost objects, only the sizes of the types that have been seen are swept, and only if
 * there is something that they might hold: objects without a root, or native blocks. */
void hp_reach_lost(bool has_lost_objects, bool has_unrooted)
{
    uint64_t unclaimed = sweep.blocks - Py_MIN(hp_walk.owners.rows, sweep.blocks);
    bool has_unclaimed = unclaimed >= Py_MAX(LEAST_UNCLAIMED_BLOCKS, sweep.blocks / BLOCKS_PER_UNCLAIMED);
    sweep.classes = has_lost_objects ? UINT32_MAX : has_unrooted || has_unclaimed ? sweep.known_classes : 0;
    if (sweep.classes == 0)
        return;
    hp_each_python_slab(sweep_slab);
    sweep.waiting.grain = sweep.seen.grain = REGION_GRAIN;
    const hp_map *regions = &hp_walk.reached.regions;
    for (size_t i = 0; HP_HAS_POOLS && i < regions->capacity; i++)
        if (regions->entries[i].key != 0)
            add_region((regions->entries[i].key - 1) * REGION_BYTES);
    hp_marks_drain(&sweep.waiting, sweep_region);
    hp_describe_reached();
}
