/* Goes through the blocks of a free-threaded interpreter, which keeps no list of its objects. */
#include "walk/walk.h"

#include "walk/native_blocks.h"

/* Such as a sanitizer's shadow memory: a look at each place where a segment may start would take minutes. */
#define LARGEST_SPAN ((uintptr_t)1 << 40)

typedef struct {
    uintptr_t start, room, size;
    void (*visit)(const hp_python_slab *slab);
} segment;

static void visit_segment(void *context)
{
    segment *each = context;
    each->size = hp_segment_at(each->start, each->room);
    for (hp_python_slab slab = {0}; each->size != 0 && hp_next_slab(each->start, &slab); hp_heartbeat++)
        each->visit(&slab);
}

/* The kernel may list one segment as several mappings. */
void hp_each_python_slab(void (*visit)(const hp_python_slab *slab))
{
    if (!HP_IS_FREE_THREADED)
        return;
    hp_heap_span_at(0); /* lists the memory */
    uintptr_t at = 0;
    for (const hp_span *span = hp_native_memory.each; span < hp_native_memory.each + hp_native_memory.count; span++) {
        at = _Py_SIZE_ROUND_UP(Py_MAX(at, span->start), HP_SEGMENT_BYTES);
        while (at < span->end && span->end - span->start < LARGEST_SPAN) {
            segment each = {at, UINTPTR_MAX - at, 0, visit};
            /* A walk in the process unmaps its own tables as they grow, so a listed place may be gone. */
            bool is_read = hp_attempt(visit_segment, &each);
            hp_walk.totals.unreadable += !is_read && each.size != 0;
            if (hp_walk.writer->error)
                hp_give_up();
            at += _Py_SIZE_ROUND_UP(Py_MAX(each.size, 1), HP_SEGMENT_BYTES);
            hp_heartbeat++;
        }
    }
}

/* The marks come first, so that most of the heap is not read a second time. */
void hp_each_unreached_in(const hp_python_slab *slab, void (*visit)(PyObject *object, const hp_python_slab *slab))
{
    if (slab->block_bytes < slab->object_offset + sizeof(PyObject))
        return;
    size_t left = slab->used;
    for (size_t i = 0; i < slab->carved; i++)
        left -= hp_is_marked(&hp_walk.reached, (void *)(slab->first + i * slab->block_bytes + slab->object_offset));
    for (size_t i = 0; left != 0 && i < slab->carved; i++) {
        PyObject *object = (PyObject *)(slab->first + i * slab->block_bytes + slab->object_offset);
        if (!hp_is_marked(&hp_walk.reached, object) && !hp_is_free_block(slab, i))
            visit(object, slab);
    }
}
