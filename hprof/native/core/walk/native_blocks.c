#include "walk/walk.h"

#include "base/pages.h"
#include "compat/pools.h"
#include "os/chunk_at.h"
#include "os/chunk_index.h"
#include "os/glibc.h"
#include "os/residency.h"
#include "os/slabs.h"
#include "os/variables.h"
#include "sampler/reservations.h"
#include "walk/native_blocks.h"

#define MOST_HEAPS 1024
#define MOST_SLABS (1 << 19)
/* Where the kernel does not tell which memory was never used, a look at it may cost a page table. */
#define MOST_BLIND_LOOKS 4096
/* Of a block whose size nothing tells, as much is read as most structures have. */
#define GUESSED_BYTES 128
/* More than this in one library is a buffer. */
#define MOST_VARIABLE_BYTES (4 << 20)

hp_spans hp_native_memory, hp_library_variables;

static struct {
    hp_chunk_index *heaps; /* ascending; each is indexed when it is first asked about */
    size_t heap_count;
    hp_slab *slabs; /* owned, and ascending once all are listed */
    size_t slab_count, slab_capacity;
    hp_block_marks free_blocks; /* in the slabs */
    hp_spans constants;
    hp_residency residency;
    bool has_residency;
    bool is_memory_listed;
} known;

static bool is_constant(const hp_mapping *mapping)
{
    return !mapping->is_writable && !mapping->is_shared && mapping->name[0] == '/';
}

bool hp_may_be_resident(uintptr_t address)
{
    unsigned char page;
    if (!known.has_residency)
        hp_residency_open(&known.residency);
    known.has_residency = true;
    return !hp_read_residency(&known.residency, address & -(uintptr_t)getpagesize(), 1, &page) || page & 1;
}

static void add_heap(uintptr_t start, uintptr_t end)
{
    if (known.heap_count > 0 && known.heaps[known.heap_count - 1].heap.end == start)
        known.heaps[known.heap_count - 1].heap.end = end;
    else if (known.heap_count < MOST_HEAPS)
        known.heaps[known.heap_count++].heap = (hp_span){start, end};
}

static void add_thread_heaps(void *context)
{
    const hp_mapping *mapping = context;
    for (uintptr_t at = _Py_SIZE_ROUND_UP(mapping->start, HP_THREAD_HEAP_ALIGNMENT), first; at < mapping->end;
         at += HP_THREAD_HEAP_ALIGNMENT) {
        size_t size = hp_is_in_reservation(at, &(hp_span){0}) ? 0 : hp_thread_heap_at(at, 4096, mapping->end - at, &first);
        if (size != 0)
            add_heap(first, at + size);
        else if (at - mapping->start > MOST_HEAPS * HP_THREAD_HEAP_ALIGNMENT / 4)
            return;
    }
}

static bool may_hold_blocks(const hp_mapping *mapping)
{
    return mapping->is_writable && !mapping->is_shared && hp_mapping_is_anonymous(mapping);
}

const hp_span *hp_heap_span_at(uintptr_t address)
{
    if (hp_unlikely(!known.is_memory_listed)) {
        known.is_memory_listed = true;
        hp_list_spans(&hp_native_memory, false, may_hold_blocks);
    }
    return hp_span_at(&hp_native_memory, address);
}

static void add_variables(hp_span variables)
{
    /* Its first part may be tables that the loader has filled in, and then made constant. */
    const hp_span *tables = hp_span_at(&known.constants, variables.start);
    variables.start = tables ? tables->end : variables.start;
    if (variables.start >= variables.end || (uintptr_t)&known - variables.start < variables.end - variables.start)
        return;
    variables.end = Py_MIN(variables.end, variables.start + MOST_VARIABLE_BYTES);
    hp_spans *all = &hp_library_variables;
    all->each = hp_scratch_for_one_more(all->each, all->count, sizeof variables);
    all->each[all->count++] = variables;
}

static void add_library(void *mapping)
{
    hp_each_variable_span(mapping, add_variables);
}

typedef struct {
    hp_mapping mapping;
    uint64_t name_hash;
} file_start;

/* Where addresses are not randomised, the kernel may join the program's variables with the heap that follows them. */
static uintptr_t main_heap_start(const hp_mapping *mapping)
{
    const hp_spans *all = &hp_library_variables;
    uintptr_t end = all->count ? _Py_SIZE_ROUND_UP(all->each[all->count - 1].end, getpagesize()) : 0;
    return end > mapping->start && end <= mapping->end ? end : mapping->start;
}

/* A file's first page is read only once a later mapping of it has shown it to be code, and so no device. */
static bool read_mapping(const hp_mapping *mapping, void *context)
{
    file_start *file = context;
    if (mapping->name[0] == '/' && !mapping->is_shared) {
        uint64_t name_hash = hp_hash_of_text(mapping->name, strlen(mapping->name));
        if (mapping->offset == 0)
            *file = (file_start){*mapping, name_hash};
        if (mapping->is_executable && file->name_hash == name_hash) {
            hp_attempt(add_library, &file->mapping);
            file->name_hash = 0;
        }
    }
    if (hp_mapping_is_main_heap(mapping))
        add_heap(main_heap_start(mapping), mapping->end);
    else if (may_hold_blocks(mapping))
        hp_attempt(add_thread_heaps, (void *)mapping);
    return true;
}

static const hp_chunk_index *heap_at(uintptr_t address)
{
    size_t low = 0, high = known.heap_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(known.heaps[middle].heap.start <= address ? &low : &high) = middle;
    }
    const hp_chunk_index *index = &known.heaps[low];
    return address >= index->heap.start && address < index->heap.end ? index : NULL;
}

static void add_slab(hp_slab slab)
{
    hp_heartbeat++;
    if (known.slab_count == known.slab_capacity) {
        size_t capacity = Py_MAX(2 * known.slab_capacity, 1024);
        hp_slab *larger = capacity > MOST_SLABS ? NULL
            : hp_pages_resize(known.slabs, known.slab_capacity * sizeof slab, capacity * sizeof slab);
        if (larger == NULL)
            return;
        known.slabs = larger, known.slab_capacity = capacity;
    }
    known.slabs[known.slab_count++] = slab;
}

static void add_free_block(uintptr_t start)
{
    hp_mark_block(&known.free_blocks, start);
}

static const hp_slab_visitor visitor = {&hp_native_memory, add_slab, add_free_block};

static void read_jemalloc(void *start)
{
    hp_read_jemalloc((uintptr_t)start, &visitor);
}

static void read_piece(void *start)
{
    hp_span reservation, piece = {(uintptr_t)start, ((uintptr_t)start | (HP_CELL_BYTES - 1)) + 1};
    if (!hp_is_in_reservation(piece.start, &reservation) || hp_span_at(&hp_native_memory, piece.start) == NULL)
        return;
    if (piece.start % HP_JEMALLOC_RECORDS_ALIGNMENT == 0)
        read_jemalloc(start);
    hp_read_mimalloc(reservation.start, piece, &visitor);
}

/* A block with a mapping of its own is in no heap. Its sample saves the search for where it starts. */
static void read_sample(const hp_block *block, void *Py_UNUSED(context))
{
    uintptr_t start = (uintptr_t)block->address;
    hp_heartbeat++;
    if (block->origin == HP_FROM_PAGES)
        hp_attempt(read_piece, block->address);
    else if (block->size >= 4096 && !block->may_be_object && heap_at(start) == NULL)
        add_slab((hp_slab){start, start + block->size, block->size});
}

/* jemalloc makes its first mappings while it is loaded, and those are no reservations. Nor are a preloaded one's. */
static void read_unseen_jemalloc(void)
{
    size_t looks = 0;
    for (size_t i = hp_native_memory.count; i-- > 0;) {
        hp_span span = hp_native_memory.each[i], reservation;
        uintptr_t step = HP_JEMALLOC_RECORDS_ALIGNMENT;
        for (uintptr_t at = _Py_SIZE_ROUND_UP(span.start, step); at < span.end && looks < MOST_BLIND_LOOKS; at += step)
            if (hp_is_in_reservation(at, &reservation))
                at = (reservation.end - 1) & -step;
            else if (heap_at(at) == NULL && (looks++, hp_may_be_resident(at)))
                hp_attempt(read_jemalloc, (void *)at);
    }
}

static void sift_down(size_t parent, size_t count)
{
    hp_slab *slabs = known.slabs, moved = slabs[parent];
    for (size_t child; (child = 2 * parent + 1) < count; slabs[parent] = slabs[child], parent = child) {
        child += child + 1 < count && slabs[child + 1].start > slabs[child].start;
        if (slabs[child].start <= moved.start)
            break;
    }
    slabs[parent] = moved;
}

/* qsort may call malloc. What starts inside an earlier slab is dropped. */
static void sort_slabs(void)
{
    hp_slab *slabs = known.slabs;
    for (size_t i = known.slab_count / 2; i-- > 0;)
        sift_down(i, known.slab_count);
    for (size_t last = known.slab_count; last-- > 1; hp_heartbeat++) {
        hp_slab highest = slabs[0];
        slabs[0] = slabs[last], slabs[last] = highest;
        sift_down(0, last);
    }
    size_t kept = 0;
    for (size_t i = 0; i < known.slab_count; i++)
        if (kept == 0 || slabs[i].start >= slabs[kept - 1].end)
            slabs[kept++] = slabs[i];
        else if (slabs[i].start == slabs[kept - 1].start && slabs[i].end > slabs[kept - 1].end)
            slabs[kept - 1] = slabs[i];
    known.slab_count = kept;
}

void hp_native_blocks_begin(void)
{
    if (known.heaps != NULL)
        return;
    known.free_blocks = HP_NO_BLOCK_MARKS;
    known.heaps = hp_scratch(MOST_HEAPS * sizeof *known.heaps);
    hp_list_spans(&known.constants, false, is_constant);
    hp_each_mapping(false, read_mapping, &(file_start){0});
    hp_each_block(read_sample, NULL);
    read_unseen_jemalloc();
    sort_slabs();
}

void hp_native_blocks_end(void)
{
    if (known.has_residency)
        hp_residency_close(&known.residency);
    for (size_t i = 0; i < known.heap_count; i++)
        hp_chunk_index_free(&known.heaps[i]);
    hp_pages_unmap(known.slabs, known.slab_capacity * sizeof *known.slabs);
    hp_block_marks_free(&known.free_blocks);
    hp_mapped_blocks_end();
    hp_spans_free(&known.constants);
    hp_spans_free(&hp_native_memory);
    hp_library_variables = (hp_spans){0};
    memset(&known, 0, sizeof known);
}

bool hp_is_library_constant(uintptr_t address)
{
    return hp_span_at(&known.constants, address) != NULL;
}

/* The index of the first slab that ends after the address, or their count. */
static size_t slab_after(uintptr_t address)
{
    size_t low = 0, high = known.slab_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (known.slabs[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Whoever points to the start of a reservation is taken to own all of it. */
static hp_span guess_block(uintptr_t address, size_t length, hp_span reservation)
{
    size_t first = slab_after(reservation.start), room = reservation.end - address;
    if ((first < known.slab_count && known.slabs[first].start < reservation.end) || address % 8 != 0)
        return (hp_span){0};
    if (address == reservation.start)
        return reservation;
    return (hp_span){address, address + (length > GUESSED_BYTES && length <= room ? length : Py_MIN(GUESSED_BYTES, room))};
}

/* A freed block of a pool begins with the address of the next one, or with 0 if it is the last. */
HP_READS_ANY_MEMORY
static bool is_free_in(const hp_pool_header *pool, uintptr_t start)
{
    uintptr_t first = *(const uintptr_t *)start, next = pool->free_block;
    if (first != 0 && first - (uintptr_t)pool >= HP_POOL_BYTES)
        return start == next;
    for (size_t i = 0; i < HP_POOL_BYTES / 16 && next != start && next - (uintptr_t)pool < HP_POOL_BYTES - 8; i++)
        next = *(const uintptr_t *)next;
    return next == start;
}

static bool segment_block_around(uintptr_t address, hp_span *block)
{
    uintptr_t segment = address & -HP_SEGMENT_BYTES;
    size_t size = hp_heap_span_at(segment) ? hp_segment_at(segment, UINTPTR_MAX - segment) : 0;
    if (address - segment >= size)
        return false;
    hp_python_slab slab;
    *block = (hp_span){0};
    if (hp_slab_around(segment, address, &slab) && address >= slab.first) {
        size_t index = (address - slab.first) / slab.block_bytes;
        if (!hp_is_free_block(&slab, index))
            *block = (hp_span){slab.first + index * slab.block_bytes, slab.first + (index + 1) * slab.block_bytes};
    }
    return true;
}

HP_READS_ANY_MEMORY
bool hp_pool_block_around(uintptr_t address, const hp_span *within, hp_span *block)
{
    if (!HP_HAS_POOLS)
        return segment_block_around(address, block);
    const hp_pool_header *pool = (const hp_pool_header *)(address & -HP_POOL_BYTES);
    if ((uintptr_t)pool < within->start || (uintptr_t)pool + HP_POOL_BYTES > within->end || !hp_is_pool(pool))
        return false;
    size_t size = hp_pool_block_bytes(pool);
    uintptr_t first = (uintptr_t)(pool + 1), start = address - (address - first) % size;
    bool is_used = address >= first && address - (uintptr_t)pool < pool->next_offset && !is_free_in(pool, start);
    *block = is_used ? (hp_span){start, start + size} : (hp_span){0};
    return true;
}

bool hp_slab_block_around(uintptr_t address, hp_span *block)
{
    size_t after = slab_after(address);
    if (after == known.slab_count || known.slabs[after].start > address)
        return false;
    hp_slab slab = known.slabs[after];
    uintptr_t start = address - (address - slab.start) % slab.block_bytes;
    *block = hp_is_block_marked(&known.free_blocks, start) ? (hp_span){0} : (hp_span){start, start + slab.block_bytes};
    return true;
}

hp_span hp_native_block_around(uintptr_t address, size_t length)
{
    const hp_span *memory = hp_span_at(&hp_native_memory, address);
    if (memory == NULL)
        return (hp_span){0};
    hp_chunk_index *index = (hp_chunk_index *)heap_at(address);
    if (index != NULL && index->indexed_end == 0)
        hp_chunk_index_build(index, &hp_heartbeat);
    if (index != NULL && address >= index->heap.start && address < index->indexed_end)
        return hp_indexed_chunk_around(index, address);
    hp_span block;
    if (hp_slab_block_around(address, &block))
        return block;
    hp_block sample;
    hp_span reservation;
    if (hp_block_at((void *)address, &sample))
        return (hp_span){address, address + Py_MIN(sample.size, memory->end - address)};
    if (hp_is_in_reservation(address, &reservation))
        return guess_block(address, length, reservation);
    /* Most words that land in a pool are stale pointers to objects, so only one to the very start counts. */
    if (index == NULL && hp_pool_block_around(address, memory, &block))
        return block.start == address ? block : (hp_span){0};
    /* Outside a heap, too much looks like a chunk's header, but for that of one with a mapping of its own. */
    if (index == NULL)
        return hp_mapped_block_around(address, length, *memory);
    return hp_chunk_around(address, 0, memory, &block) == HP_USED_CHUNK ? block : (hp_span){0};
}
