/* jemalloc describes each run of pages in a record, which it takes from mappings that hold only its own data. */
#include "base/sanitizers.h"
#include "os/slabs.h"

/* jemalloc's page size is fixed when it is built, at no less than the kernel's. For ARM it is mostly the largest. */
#define SMALLEST_PAGE ((size_t)4 << 10)
#define LARGEST_PAGE ((size_t)64 << 10)
#define SMALLEST_BLOCK 8
#define MOST_PAGES_IN_SMALL_BLOCK 28
#define RECORD_ALIGNMENT 128
#define SIZE_CLASSES 232
#define USED_BITS 52

typedef struct {
    uint64_t bits;
    uintptr_t start;
    size_t size; /* with a serial number below the page size added */
    uintptr_t links[5];
    uint64_t is_free[]; /* as many bits as a page has smallest blocks */
} record;

typedef struct {
    size_t size;
    uintptr_t next;
    uint64_t bits;
    uintptr_t unused_start;
    size_t unused_bytes;
} mapping_header;

enum { IS_SLAB = 1 << 12, IS_COMMITTED = 1 << 13, NOT_ACTIVE = 7 << 17, CLASS_SHIFT = 20 };

/* 8, the multiples of 16 up to 64, and then four sizes to each doubling. */
static size_t bytes_of_class(unsigned size_class)
{
    if (size_class < 5)
        return size_class ? 16 * size_class : SMALLEST_BLOCK;
    return (size_t)(5 + (size_class - 5) % 4) * 16 << (size_class - 5) / 4;
}

static unsigned class_of(uint64_t bits)
{
    return bits >> CLASS_SHIFT & 0xFF;
}

HP_READS_ANY_MEMORY
static bool is_active(const record *run, const hp_spans *memory)
{
    return (run->bits & (IS_COMMITTED | NOT_ACTIVE)) == IS_COMMITTED && run->bits >> USED_BITS == 0 &&
           class_of(run->bits) < SIZE_CLASSES && run->start % 64 == 0 && hp_spans_hold(memory, run->start, 1);
}

HP_READS_ANY_MEMORY
static void read_record(const record *run, size_t page, const hp_slab_visitor *visitor)
{
    uintptr_t start = run->start, first_page = start & -page;
    size_t size = run->size & -page, block = bytes_of_class(class_of(run->bits));
    if (size == 0 || !hp_spans_hold(visitor->memory, first_page, size))
        return;
    if (!(run->bits & IS_SLAB)) {
        /* It starts somewhere in its first page, and may be less than its class. */
        if (size <= block + page && size > block / 2)
            visitor->slab((hp_slab){start, first_page + size, first_page + size - start});
    } else if (start == first_page && block <= MOST_PAGES_IN_SMALL_BLOCK * page && size % block == 0 &&
               size / block <= page / SMALLEST_BLOCK) {
        visitor->slab((hp_slab){start, start + size, block});
        for (size_t i = 0; i < size / block; i++)
            if (run->is_free[i / 64] >> i % 64 & 1)
                visitor->free_block(start + i * block);
    }
}

/* Records grow with the page size, so every place where one may begin is tried. */
#define EACH_RECORD(run, header)                                                                             \
    for (const record *run = (const record *)((uintptr_t)(header) + RECORD_ALIGNMENT);                       \
         (uintptr_t)run + RECORD_ALIGNMENT <= (header)->unused_start;                                        \
         run = (const record *)((uintptr_t)run + RECORD_ALIGNMENT))

/* The largest size that every run is a multiple of. */
HP_READS_ANY_MEMORY
static size_t page_size_in(const mapping_header *header, const hp_spans *memory)
{
    size_t sizes = LARGEST_PAGE;
    EACH_RECORD(run, header) {
        if (is_active(run, memory) && hp_spans_hold(memory, run->start & -SMALLEST_PAGE, run->size & -SMALLEST_PAGE))
            sizes |= run->size & -SMALLEST_PAGE;
        if (sizes & SMALLEST_PAGE)
            break;
    }
    return sizes & -sizes;
}

HP_READS_ANY_MEMORY
void hp_read_jemalloc(uintptr_t start, const hp_slab_visitor *visitor)
{
    const mapping_header *header = (const mapping_header *)start;
    if (header->size == 0 || header->size % HP_JEMALLOC_RECORDS_ALIGNMENT != 0 || header->unused_bytes > header->size ||
        header->unused_start + header->unused_bytes != start + header->size ||
        !hp_spans_hold(visitor->memory, start, header->size))
        return;
    size_t page = page_size_in(header, visitor->memory);
    EACH_RECORD(run, header)
        if (is_active(run, visitor->memory))
            read_record(run, page, visitor);
}
