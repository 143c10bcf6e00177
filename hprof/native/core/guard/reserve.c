#include "guard/reserve.h"

#include <sys/mman.h>
#include <sys/param.h>

/* Writable, or it would not count against RLIMIT_DATA. */
typedef struct {
    void *pages;
    size_t size;
} part;

/* No fork inherits the first part. So every snapshot's child starts with that much room,
 * which the program's own threads can't take first. */
static part for_child, for_parent;

static void take(part *reserve, size_t size, uint64_t *room)
{
    size &= ~(size_t)0xFFFF;
    if (reserve->pages != NULL || *room < 2 * size)
        return;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return;
    if (reserve == &for_child && madvise(pages, size, MADV_DONTFORK) < 0) {
        munmap(pages, size);
        return;
    }
    *reserve = (part){pages, size};
    *room -= size;
}

static void release(part *reserve)
{
    part released = *reserve;
    reserve->pages = NULL; /* first, in case another thread forks now */
    if (released.pages != NULL)
        munmap(released.pages, released.size);
}

void hp_reserve_take(const hp_measurement *reading)
{
    uint64_t limit = UINT64_MAX, room = UINT64_MAX;
    for (int i = 0; i < HP_LIMITS; i++) {
        if (hp_limit_is_rlimit(i) && reading->of[i].limit) {
            limit = MIN(limit, reading->of[i].limit);
            room = MIN(room, hp_excess(reading->of[i].limit, reading->of[i].used));
        }
    }
    take(&for_child, MIN(limit / 16, 20 * HP_MIB), &room);
    take(&for_parent, MIN(limit / 48, 4 * HP_MIB), &room);
}

void hp_reserve_spend(void)
{
    release(&for_parent);
}

void hp_reserve_release(void)
{
    release(&for_child);
    release(&for_parent);
}

void hp_reserve_after_fork(void)
{
    for_child.pages = NULL;
}
