/* Tells what a word of native memory points to, if it is a pointer at all. */
#include "walk/hidden.h"

#include "os/chunk_at.h"
#include "sampler/sampler.h"
#include "walk/native_blocks.h"

#define FARTHEST_INSIDE 1024 /* a shared_ptr points just past its counts, and a Rust map past its entries */
#define LARGEST_PREHEADER 32

HP_READS_ANY_MEMORY
static hp_pointee block_around(uintptr_t address, const hp_span *within, hp_span *block)
{
    if (hp_pool_block_around(address, within, block) || hp_slab_block_around(address, block))
        return block->start != 0 ? HP_TO_BLOCK : HP_TO_NOTHING;
    hp_block sampled;
    if (hp_block_at((void *)address, &sampled)) {
        *block = (hp_span){address, address + Py_MIN(sampled.size, within->end - address)};
        return HP_TO_BLOCK;
    }
    hp_chunk_state state = hp_chunk_around(address, FARTHEST_INSIDE, within, block);
    if (state == HP_NO_CHUNK)
        *block = (hp_span){address, within->end};
    return state == HP_NO_CHUNK ? HP_TO_UNKNOWN : state == HP_USED_CHUNK ? HP_TO_BLOCK : HP_TO_NOTHING;
}

/* An object that the walk has not reached is one that the collector does not track. A count beside a class
 * looks the same, so it must also fill its block, if that has a known size. Only a type that the walk has reached is
 * read: any other word may be the address of a mapped file or device. */
HP_READS_ANY_MEMORY
static bool is_new_object(PyObject *object, hp_pointee kind, const hp_span *block)
{
    uintptr_t address = (uintptr_t)object;
    if (address % 16 != 0 || block->end - address < sizeof *object || !hp_has_plausible_count(object) ||
        !hp_is_marked(&hp_walk.reached, object->ob_type) || !hp_is_live_object(object))
        return false;
    PyTypeObject *type = object->ob_type;
    if (PyType_Check(object) || (PyType_IS_GC(type) && hp_is_tracked(object)))
        return false;
    if (kind == HP_TO_UNKNOWN)
        return true;
    const hp_type *facts = hp_type_of(object);
    return facts != NULL && block->start + facts->preheader == address &&
           hp_inline_size(object, facts) <= block->end - block->start + 8;
}

static bool holds_object(const hp_span *block)
{
    for (uintptr_t at = block->start; at <= block->start + LARGEST_PREHEADER && at < block->end; at += 16)
        if (hp_is_marked(&hp_walk.reached, (void *)at))
            return true;
    return false;
}

hp_pointee hp_pointee_of(uintptr_t address, hp_span *block)
{
    const hp_span *within = hp_heap_span_at(address);
    if (within == NULL)
        return HP_TO_NOTHING;
    if (hp_is_marked(&hp_walk.reached, (void *)address))
        return address % 16 == 0 ? HP_TO_OBJECT : HP_TO_NOTHING;
    hp_pointee kind = block_around(address, within, block);
    if (kind == HP_TO_NOTHING || (kind == HP_TO_BLOCK && holds_object(block)))
        return HP_TO_NOTHING;
    return is_new_object((PyObject *)address, kind, block) ? HP_TO_OBJECT : kind;
}
