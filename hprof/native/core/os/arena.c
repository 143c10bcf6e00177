#include "os/arena.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/sanitizers.h"
#include "os/elf.h"
#include "os/glibc.h"

#define BINS 127
#define MOST_ARENAS 100000
/* glibc counts an arena's threads under a lock that we can't take, and asserts that the count stays above 0.
 * So it is raised once by more than our threads will ever take off. */
#define SPARE_COUNT ((size_t)1 << 48)

typedef struct {
    uintptr_t first, last;
} bin;

/* How every version's malloc_state ends. What comes before it has changed. */
typedef struct {
    bin bins[BINS]; /* the last is never used */
    uint32_t bin_map[4];
    uintptr_t next, next_free; /* all arenas are in one ring */
    _Atomic size_t threads;
    size_t bytes, most_bytes;
} arena_end;

/* Set once, before any of our threads starts. */
static uintptr_t main_arena;
static arena_end *main_end;
static uintptr_t slot_from_errno; /* where libc's thread-local variables have the thread's arena */

typedef struct {
    hp_range data, thread_locals;
} libc_parts;

static int find_libc(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    libc_parts parts = {0};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr, locals = (uintptr_t)library->dlpi_tls_data;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            parts.data = (hp_range){start & ~(uintptr_t)7, start + segment->p_filesz};
        else if (segment->p_type == PT_TLS && locals != 0)
            parts.thread_locals = (hp_range){locals, locals + segment->p_memsz};
    }
    if (!hp_range_has(parts.thread_locals, (uintptr_t)&errno))
        return 0;
    *(libc_parts *)context = parts;
    return 1;
}

/* An empty bin points twice at the chunk that it would be the body of. */
HP_READS_ANY_MEMORY
static arena_end *find_last_bin(hp_range data)
{
    for (uintptr_t at = (data.end - sizeof(arena_end)) & ~(uintptr_t)7; at >= data.start; at -= 8) {
        arena_end *end = (arena_end *)at;
        const bin *last = &end->bins[BINS - 1];
        if (last->first == (uintptr_t)last - sizeof(hp_chunk_header) && last->last == last->first)
            return end->bytes <= end->most_bytes ? end : NULL;
    }
    return NULL;
}

/* If arenas have `head` bytes before their bins, the one variable that holds an arena of the ring. Else 0. */
HP_READS_ANY_MEMORY
static uintptr_t find_slot(const arena_end *end, size_t head, hp_range thread_locals)
{
    uintptr_t start = (uintptr_t)end - head, arena = start, slot = 0;
    int matches = 0;
    for (int i = 0; i < MOST_ARENAS; i++) {
        for (uintptr_t at = thread_locals.start; at + sizeof at <= thread_locals.end; at += sizeof at)
            if (*(const uintptr_t *)at == arena)
                slot = at, matches++;
        if ((arena = ((const arena_end *)(arena + head))->next) == start)
            return matches == 1 ? slot : 0;
        if (!hp_may_be_thread_arena(arena))
            break;
    }
    return 0;
}

void hp_find_main_arena(void)
{
    static const size_t heads[] = {112, 24}; /* with fast bins, and without */
    libc_parts libc;
    if (!dl_iterate_phdr(find_libc, &libc) || libc.data.end - libc.data.start < sizeof(arena_end))
        return;
    arena_end *end = find_last_bin(libc.data);
    for (size_t i = 0; end != NULL && main_arena == 0 && i < sizeof heads / sizeof *heads; i++) {
        uintptr_t slot = find_slot(end, heads[i], libc.thread_locals);
        if (slot != 0) {
            slot_from_errno = slot - (uintptr_t)&errno;
            main_end = end;
            main_arena = (uintptr_t)end - heads[i];
        }
    }
}

void hp_share_main_arena(void)
{
    uintptr_t *slot = (uintptr_t *)((uintptr_t)&errno + slot_from_errno);
    if (main_arena == 0 || *slot != 0)
        return;
    /* A fork resets the count. At 0 the arena is on glibc's free list, from which this thread may get it. */
    for (size_t count; (count = main_end->threads) < SPARE_COUNT / 2;)
        if (count == 0)
            return;
        else
            atomic_compare_exchange_strong(&main_end->threads, &count, count + SPARE_COUNT);
    *slot = main_arena;
}
