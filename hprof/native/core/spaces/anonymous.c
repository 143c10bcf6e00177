/* Goes through anonymous memory page by page. What nothing claims is left for `other_spaces`. */
#include "compat/pools.h"

#include "base/pages.h"
#include "base/sanitizers.h"
#include "compat/mimalloc.h"
#include "interpose/imports.h"
#include "os/elf.h"
#include "os/glibc.h"
#include "os/readable.h"
#include "sampler/reservations.h"
#include "spaces/measurement.h"
#include "walk/recover.h"

#define MAX_KNOWN (64 * 1024)
#define VAST_BYTES ((uint64_t)64 << 30)
#define SPARSEST_ASSUMED 8 /* reading all of a sparser region would take too long */
#define SMALLEST_STACK (16 * 1024)

/* Memory that has no header, but whose owner is on record. */
typedef struct {
    uintptr_t start, end;
    bool is_own;
} known_range;

typedef struct {
    known_range *known; /* owned; sorted */
    size_t known_count, next_known;
    const hp_region *regions; /* those of the run */
    size_t region_count;
    hp_run run;
    hp_residency *residency;
    int64_t last_interpreter;
    hp_space *pools; /* of that interpreter */
} attribution;

uint64_t hp_resident_between(const hp_run *run, uintptr_t start, uintptr_t end)
{
    if (start >= end)
        return 0;
    size_t first = (start - run->start) >> run->page_shift, last = (end - 1 - run->start) >> run->page_shift;
    uint64_t pages = 0, page_mask = ((uint64_t)1 << run->page_shift) - 1;
    for (size_t i = first; i <= last; i++)
        pages += run->pages[i] & 1;
    uint64_t before = run->pages[first] & 1 ? start & page_mask : 0;
    uint64_t after = run->pages[last] & 1 ? -end & page_mask : 0;
    return (pages << run->page_shift) - before - after;
}

static void add_known(attribution *job, const void *start, size_t size, bool is_own)
{
    uintptr_t page_mask = (uintptr_t)getpagesize() - 1;
    if (job->known_count < MAX_KNOWN)
        job->known[job->known_count++] =
            (known_range){(uintptr_t)start, ((uintptr_t)start + size + page_mask) & ~page_mask, is_own};
}

static void add_own_pages(void *pages, size_t size, void *job)
{
    add_known(job, pages, size, true);
}

static void add_reservation(void *start, size_t size, void *job)
{
    add_known(job, start, size, false);
}

static void add_if_mapped(const hp_block *block, void *job)
{
    if (block->origin == HP_FROM_MMAP)
        add_known(job, block->address, block->size, false);
}

/* Shell sort: qsort may call malloc. */
static void sort_known(known_range *ranges, size_t count)
{
    for (size_t gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11) {
        for (size_t i = gap; i < count; i++) {
            known_range moving = ranges[i];
            size_t j = i;
            for (; j >= gap && ranges[j - gap].start > moving.start; j -= gap)
                ranges[j] = ranges[j - gap];
            ranges[j] = moving;
        }
    }
}

static uintptr_t claim(attribution *job, hp_space *space, uintptr_t start, uintptr_t end)
{
    space->size += end - start;
    space->resident += hp_resident_between(&job->run, start, end);
    return end;
}

static uintptr_t claim_known(attribution *job, uintptr_t page)
{
    while (job->next_known < job->known_count && job->known[job->next_known].end <= page)
        job->next_known++;
    const known_range *range = &job->known[job->next_known];
    if (job->next_known == job->known_count || range->start > page)
        return 0;
    hp_space *space = range->is_own ? hp_space_named("hprof", "tables") : hp_space_named("mmap", "private");
    return claim(job, space, page, Py_MIN(range->end, job->run.end));
}

uint64_t hp_count_blocks(const hp_run *run, hp_space *space, uintptr_t start, uintptr_t end, uint64_t used, uint64_t blocks)
{
    uint64_t resident = hp_resident_between(run, start, end), resident_free = resident - Py_MIN(resident, used);
    space->knows_use = space->knows_blocks = true;
    space->size += end - start;
    space->resident += resident;
    space->used += used;
    space->available += end - start - used;
    space->blocks += blocks;
    space->resident_free += resident_free;
    return resident_free;
}

static uintptr_t claim_pool(attribution *job, uintptr_t page)
{
    const hp_pool_header *pool = (const hp_pool_header *)page;
    if (job->run.end - page < HP_POOL_BYTES || !hp_is_pool(pool))
        return 0;
    __builtin_prefetch((const char *)page + 12 * HP_POOL_BYTES);
    int64_t interpreter = hp_interpreter_of_pool(pool);
    if (job->pools == NULL || interpreter != job->last_interpreter)
        job->pools = hp_interpreter_space(job->last_interpreter = interpreter, "pymalloc");
    uint64_t used = pool->block_count * hp_pool_block_bytes(pool);
    uint64_t resident_free = hp_count_blocks(&job->run, job->pools, page, page + HP_POOL_BYTES, used, pool->block_count);
    hp_note_pool(page, page + HP_POOL_BYTES, pool->arena, used, resident_free);
    return page + HP_POOL_BYTES;
}

/* Unless descriptors are marked, only the stacks of Python's threads are found. */
static bool ends_a_stack(uintptr_t page, size_t page_size)
{
    if (HP_MARKS_THREAD_DESCRIPTORS)
        return hp_has_thread_descriptor(page, page_size);
    for (PyInterpreterState *each = PyInterpreterState_Head(); each; each = PyInterpreterState_Next(each))
        for (PyThreadState *thread = PyInterpreterState_ThreadHead(each); thread; thread = thread->next)
            if (thread->thread_id - page < page_size)
                return true;
    return false;
}

/* `start` to `end` bears no mark. */
static void claim_leftover(attribution *job, uintptr_t start, uintptr_t end)
{
    while (start < end) {
        uintptr_t unknown_end = end, rest = hp_claim_spare_memory(&job->run, start, &unknown_end);
        if (start < unknown_end && !hp_malloc_is_libc())
            claim(job, hp_space_named("malloc", "preloaded allocator"), start, unknown_end);
        start = rest;
    }
}

/* Moves `address` from a library's ELF header to the end of its last segment, or to 0. */
static void find_library_end(void *address)
{
    *(uintptr_t *)address = hp_library_end(*(uintptr_t *)address);
}

/* The kernel joins a library's zero-filled data with whatever is mapped next to it. */
static uintptr_t claim_library_data(attribution *job, const hp_region *region)
{
    uintptr_t end = region->library_start, page_mask = ((uintptr_t)1 << job->run.page_shift) - 1;
    if (!hp_attempt(find_library_end, &end) || end <= region->start)
        return region->start;
    return claim(job, region->library, region->start, Py_MIN((end + page_mask) & ~page_mask, region->end));
}

/* Returns where it got to, which is beyond the region if its last block goes on in the next. */
static uintptr_t attribute_region(attribution *job, const hp_region *region, uintptr_t at)
{
    size_t page_size = (size_t)1 << job->run.page_shift;
    if (region->library && at == region->start)
        at = claim_library_data(job, region);
    uintptr_t unclaimed = at;
    for (; at < region->end; hp_heartbeat++) {
        /* A pool may be smaller than a page, so `at` may be inside one. All else begins with a page. */
        uintptr_t page_end = (at | (page_size - 1)) + 1, end = claim_known(job, at);
        bool has_contents = end == 0 && hp_is_resident(&job->run, at);
        if (has_contents && (end = HP_HAS_POOLS ? claim_pool(job, at) : hp_claim_segment(&job->run, at)) == 0)
            end = hp_claim_malloc(&job->run, at);
        if (end != 0) {
            claim_leftover(job, unclaimed, at);
            unclaimed = at = end;
        } else if (has_contents && page_end - unclaimed >= SMALLEST_STACK && ends_a_stack(at, page_end - at)) {
            hp_space *stacks = hp_space_named("thread_stacks", "other threads");
            unclaimed = at = claim(job, stacks, unclaimed, page_end);
        } else {
            at = page_end;
        }
    }
    claim_leftover(job, unclaimed, at);
    return at;
}

HP_READS_ANY_MEMORY
static bool is_all_zero(const uint64_t *words, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof *words; i += 4)
        if (words[i] | words[i + 1] | words[i + 2] | words[i + 3])
            return false;
    return true;
}

/* For when the kernel won't tell: all pages count at first, and then those that hold only zeros are taken off. */
static void assume_residency(const hp_region *region, unsigned char *pages, size_t page_size)
{
    bool is_sparse = region->resident < (region->end - region->start) / SPARSEST_ASSUMED;
    for (uintptr_t at = region->start, end; at < region->end && (!is_sparse || HP_IS_FREE_THREADED); at = end) {
        /* Of a sparse region, only Python's segments are looked at. */
        bool may_be_segment = is_sparse && at % HP_SEGMENT_BYTES == 0 && hp_is_readable(at);
        size_t size = may_be_segment ? hp_segment_at(at, region->end - at) : is_sparse ? 0 : region->end - at;
        end = size ? at + size : (at | (HP_SEGMENT_BYTES - 1)) + 1;
        for (uintptr_t page = at; page < at + size; page += page_size, hp_heartbeat++)
            pages[(page - region->start) / page_size] = hp_is_readable(page);
    }
}

/* The kernel also counts its shared page of zeros, which stands in for pages that were only read. */
static void read_residency(hp_run *run, const hp_region *region, hp_residency *residency)
{
    size_t page_size = (size_t)1 << run->page_shift;
    unsigned char *pages = run->pages + ((region->start - run->start) >> run->page_shift);
    size_t page_count = (region->end - region->start) >> run->page_shift;
    if (region->resident == 0)
        return;
    if (!hp_read_residency(residency, region->start, page_count, pages) && residency->mincore == HP_MINCORE_UNSAFE)
        assume_residency(region, pages, page_size);
    uint64_t seen = hp_resident_between(run, region->start, region->end);
    if (seen < region->resident + 64 * page_size)
        return;
    for (uintptr_t at = region->start; at < region->end && seen > region->resident; at += page_size, pages++) {
        if (*pages & 1 && is_all_zero((const uint64_t *)at, page_size))
            *pages = 0, seen -= page_size;
        hp_heartbeat++;
    }
}

static void attribute_run(void *context)
{
    attribution *job = context;
    const hp_region *regions = job->regions;
    for (size_t i = 0; i < job->region_count; i++)
        read_residency(&job->run, &regions[i], job->residency);
    if (regions[0].is_brk) {
        /* Where addresses are not randomised, the program's own zero-filled data may come first. */
        uintptr_t start = regions[0].library ? claim_library_data(job, regions) : job->run.start;
        hp_claim_main_heap(&job->run, start, job->run.end);
        return;
    }
    uintptr_t at = job->run.start;
    for (size_t i = 0; i < job->region_count; i++)
        at = attribute_region(job, &regions[i], at);
}

/* Such as a sanitizer's shadow memory: going through it would take minutes. */
static bool is_vast_and_empty(const hp_region *region)
{
    return region->end - region->start > VAST_BYTES && region->resident < (region->end - region->start) / 256;
}

static bool continues_run(const hp_region *region)
{
    return region->start == region[-1].end && region->is_brk == region[-1].is_brk && !is_vast_and_empty(region);
}

static void list_known(void *context)
{
    hp_pages_each(add_own_pages, context);
    hp_each_block(add_if_mapped, context);
    hp_each_reservation(add_reservation, context);
}

void hp_attribute_regions(const hp_region *regions, size_t count, hp_residency *residency)
{
    attribution job = {.known = hp_pages_map(MAX_KNOWN * sizeof(known_range)), .residency = residency};
    if (job.known != NULL)
        hp_attempt(list_known, &job);
    sort_known(job.known, job.known_count);
    job.run.page_shift = (unsigned)__builtin_ctz((unsigned)getpagesize());
    for (size_t first = 0, next; first < count; first = next) {
        next = first + 1;
        if (is_vast_and_empty(&regions[first]))
            continue;
        while (next < count && continues_run(&regions[next]))
            next++;
        job.regions = &regions[first];
        job.region_count = next - first;
        job.run.start = regions[first].start;
        job.run.end = regions[next - 1].end;
        size_t page_count = (job.run.end - job.run.start) >> job.run.page_shift;
        if ((job.run.pages = hp_pages_map(page_count)) != NULL)
            hp_attempt(attribute_run, &job);
        hp_pages_unmap(job.run.pages, page_count);
    }
    hp_pages_unmap(job.known, MAX_KNOWN * sizeof(known_range));
}
