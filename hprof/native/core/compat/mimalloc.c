#include "compat/mimalloc.h"

#ifdef Py_GIL_DISABLED
#include "base/sanitizers.h"
#include "compat/probe.h"

#define MOST_BLOCKS (1 << 16) /* in a slab, whose counts have 16 bits */
#define MOST_SEGMENTS (1 << 16)
#define DEFAULT_ARENA_BYTES ((size_t)1 << 30)
#define DEBUG_HEADER_BYTES (2 * sizeof(size_t))

#ifdef MI_ENCODE_FREELIST
#error "a debug build's mimalloc hides its free lists"
#endif
_Static_assert(HP_SEGMENT_BYTES == MI_SEGMENT_SIZE, "the self-test would fail");

static struct {
    const void *record;
    uint64_t bits[MOST_BLOCKS / 64];
} free_blocks;

HP_READS_ANY_MEMORY
static const mi_segment_t *header_at(uintptr_t address, size_t room)
{
    const mi_segment_t *segment = (const mi_segment_t *)address;
    bool is_header = address % HP_SEGMENT_BYTES == 0 && room >= sizeof *segment &&
                     (segment->cookie ^ address) == hp_found.segment_key && segment->slice_entries <= MI_SLICES_PER_SEGMENT;
    return is_header ? segment : NULL;
}

HP_READS_ANY_MEMORY
size_t hp_segment_at(uintptr_t address, size_t room)
{
    const mi_segment_t *segment = header_at(address, room);
    return segment != NULL && segment->used != 0 && segment->segment_size <= room ? segment->segment_size : 0;
}

HP_READS_ANY_MEMORY
hp_span hp_arena_of_segment(uintptr_t address, size_t room)
{
    const mi_segment_t *segment = header_at(address, room);
    if (segment == NULL || segment->memid.memkind != MI_MEM_ARENA)
        return (hp_span){0};
    uintptr_t start = address - segment->memid.mem.arena.block_index * HP_SEGMENT_BYTES;
    size_t least = hp_found.has_default_arenas ? DEFAULT_ARENA_BYTES : 0;
    return (hp_span){start, Py_MAX(start + least, address + segment->segment_size)};
}

/* Small blocks start a little way into their slab. */
HP_READS_ANY_MEMORY
static bool read_slab(const mi_segment_t *segment, const mi_page_t *page, hp_python_slab *slab)
{
    uintptr_t start = (uintptr_t)segment + (size_t)(page - segment->slices) * MI_SEGMENT_SLICE_SIZE;
    size_t size = page->slice_count * MI_SEGMENT_SLICE_SIZE;
    size_t block = page->xblock_size < MI_HUGE_BLOCK_SIZE ? page->xblock_size : size;
    *slab = (hp_python_slab){
        .record = page,
        .start = start,
        .end = start + size,
        .first = start + (block <= 64 ? 3 * block : block <= 512 ? block : 0),
        .block_bytes = block,
        .carved = page->capacity,
        .used = page->used,
        .has_objects = page->tag != _Py_MIMALLOC_HEAP_MEM,
        .has_containers = page->tag >= _Py_MIMALLOC_HEAP_GC,
        .object_offset = hp_found.block_header_bytes + (page->tag == _Py_MIMALLOC_HEAP_GC_PRE ? 2 * sizeof(void *) : 0),
    };
    return page != segment->slices && block >= sizeof(void *) && slab->carved > 0 && slab->used <= slab->carved &&
           slab->first + slab->carved * block <= slab->end && slab->end <= (uintptr_t)segment + segment->segment_size;
}

/* The first record stands for the segment's own header. */
HP_READS_ANY_MEMORY
bool hp_next_slab(uintptr_t address, hp_python_slab *slab)
{
    const mi_segment_t *segment = (const mi_segment_t *)address;
    const mi_page_t *page = slab->record ? slab->record : segment->slices;
    while (page->slice_count != 0 && (page += page->slice_count) < segment->slices + segment->slice_entries)
        if (read_slab(segment, page, slab))
            return true;
    return false;
}

/* Only the first slices of a long slab lead back to its record, and those of a free stretch may be stale. */
HP_READS_ANY_MEMORY
bool hp_slab_around(uintptr_t address_of_segment, uintptr_t address, hp_python_slab *slab)
{
    const mi_segment_t *segment = (const mi_segment_t *)address_of_segment;
    size_t index = (address - address_of_segment) / MI_SEGMENT_SLICE_SIZE;
    size_t back = segment->slices[index].slice_offset / sizeof(mi_slice_t);
    return back <= index && read_slab(segment, &segment->slices[index - back], slab) && address < slab->end;
}

HP_READS_ANY_MEMORY
static void note_free_list(const hp_python_slab *slab, uintptr_t block)
{
    for (size_t left = slab->carved; left > 0 && block - slab->first < slab->carved * slab->block_bytes; left--) {
        size_t index = (block - slab->first) / slab->block_bytes;
        free_blocks.bits[index / 64] |= UINT64_C(1) << index % 64;
        block = *(const uintptr_t *)block;
    }
}

HP_READS_ANY_MEMORY
bool hp_is_free_block(const hp_python_slab *slab, size_t index)
{
    const mi_page_t *page = slab->record;
    if (index >= slab->carved)
        return true;
    if (free_blocks.record != page) {
        free_blocks.record = page;
        memset(free_blocks.bits, 0, (slab->carved + 63) / 64 * sizeof *free_blocks.bits);
        note_free_list(slab, (uintptr_t)page->free);
        note_free_list(slab, (uintptr_t)page->local_free);
        note_free_list(slab, page->xthread_free & ~(uintptr_t)3);
    }
    return free_blocks.bits[index / 64] >> index % 64 & 1;
}

void hp_forget_free_blocks(void)
{
    free_blocks.record = NULL;
}

/* A list's head has a tag in its low bits. */
HP_READS_ANY_MEMORY
static bool is_listed(uintptr_t segment, uintptr_t head)
{
    uintptr_t each = head & -HP_SEGMENT_BYTES;
    for (size_t left = MOST_SEGMENTS; left > 0 && each != 0 && each != segment; left--) {
        if (!hp_probe_can_read((void *)each, offsetof(mi_segment_t, slices)) || header_at(each, HP_SEGMENT_BYTES) == NULL)
            return false;
        each = (uintptr_t)((const mi_segment_t *)each)->abandoned_next;
    }
    return each == segment;
}

/* A thread that ends leaves its segments to its interpreter, and their slabs are in no heap. */
int64_t hp_interpreter_of_slab(const hp_python_slab *slab)
{
    uintptr_t heap = ((const mi_page_t *)slab->record)->xheap, segment = (uintptr_t)slab->record & -HP_SEGMENT_BYTES;
    for (PyInterpreterState *each = _PyRuntime.interpreters.head; each && each != hp_found.main; each = each->next) {
        const mi_abandoned_pool_t *left = &each->mimalloc.abandoned_pool;
        if (heap == 0 && (is_listed(segment, left->abandoned) || is_listed(segment, (uintptr_t)left->abandoned_visited)))
            return each->id;
        for (PyThreadState *thread = each->threads.head; thread != NULL; thread = thread->next)
            if (heap - (uintptr_t)&HP_THREAD_FIELD(thread, mimalloc) < sizeof(struct _mimalloc_thread_state))
                return each->id;
    }
    return 0;
}

/* Consumes the object. Its slab stays in use meanwhile, whichever thread has that. */
static bool lies_as_expected(PyObject *object, bool is_container)
{
    uintptr_t address = (uintptr_t)object, segment = address & -HP_SEGMENT_BYTES;
    hp_python_slab slab;
    bool is_known = object != NULL && hp_probe_can_read((void *)segment, offsetof(mi_segment_t, slices));
    if (is_known && hp_found.segment_key == 0)
        hp_found.segment_key = ((const mi_segment_t *)segment)->cookie ^ segment;
    is_known = is_known && hp_segment_at(segment, HP_SEGMENT_BYTES) == HP_SEGMENT_BYTES &&
               hp_slab_around(segment, address, &slab) && slab.has_objects && slab.has_containers == is_container &&
               (address - slab.first) % slab.block_bytes == slab.object_offset;
    Py_XDECREF(object);
    return is_known;
}

bool hp_knows_mimalloc(void)
{
    hp_found.has_default_arenas = !getenv("MIMALLOC_ARENA_RESERVE") && !getenv("MIMALLOC_RESERVE_OS_MEMORY");
    for (size_t header = 0; header <= DEBUG_HEADER_BYTES; header += DEBUG_HEADER_BYTES) {
        hp_found.block_header_bytes = header;
        if (lies_as_expected(PyList_New(0), true) && lies_as_expected(PyBytes_FromStringAndSize(NULL, 200), false) &&
            lies_as_expected(PyBytes_FromStringAndSize(NULL, 2000), false))
            return true;
    }
    return false;
}
#endif
