#include "disk/allotment.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/sizes.h"

/* Each step lists the folder, so the steps grow with the dump. */
#define LEAST_STEP (HP_MIB / 4)
/* A holder that takes longer has been stopped, and the dump matters more than the lock. */
#define LOCK_PATIENCE_NS (5 * HP_SECOND)
/* With less, a new death would leave no trace beside an old dump, which may be of a harmless error. */
#define LEAST_TELLING_DUMP (HP_MIB / 16)
/* A second writing differs in its counters. */
#define RETRY_MARGIN 1024

void hp_allotment_begin(hp_allotment *allotment, int fd, hp_budget budget)
{
    allotment->budget = budget;
    allotment->fd = fd;
    allotment->size = allotment->written = allotment->skipped = allotment->size_as_successor = 0;
    allotment->is_cut = allotment->lock_is_stuck = false;
}

static hp_room make_room(hp_allotment *self, int folder, uint64_t needed, uint64_t wanted)
{
    hp_budget *budget = &self->budget;
    hp_room room = hp_make_room(&self->work, folder, budget->bytes, budget->purpose, needed, wanted);
    uint64_t beside_whole = self->size + hp_excess(room.for_successor, self->work.last_whole_oom_dump.size);
    if (room.granted != 0 || budget->purpose != HP_FOR_OOM_DUMP || beside_whole >= LEAST_TELLING_DUMP)
        return room;
    budget->purpose = HP_FOR_SUCCESSOR;
    return hp_make_room(&self->work, folder, budget->bytes, budget->purpose, needed, wanted);
}

static void extend(hp_allotment *self, uint64_t end)
{
    uint64_t needed = end - self->size, largest = MIN(self->budget.bytes, hp_largest_file());
    if (end > largest)
        return;
    uint64_t wanted = MIN(MAX(needed, MAX(self->size / 4, LEAST_STEP)), largest - self->size);
    int folder = hp_open_aside(AT_FDCWD, self->budget.folder, O_RDONLY | O_DIRECTORY);
    if (folder < 0) { /* a folder may take files and yet not list them */
        self->size += wanted;
        return;
    }
    self->lock_is_stuck = !hp_lock_folder(folder, self->lock_is_stuck ? 0 : LOCK_PATIENCE_NS);
    hp_room room = make_room(self, folder, needed, wanted);
    if (room.granted != 0) {
        int unused = ftruncate(self->fd, (off_t)(self->size += room.granted)); /* the write will name any fault */
        (void)unused;
    } else if (self->budget.purpose == HP_FOR_OOM_DUMP) {
        self->size_as_successor = MIN(self->size + room.for_successor, largest);
    }
    hp_unlock_folder(folder);
    close(folder);
}

hp_allotted hp_allot(hp_allotment *allotment, uint64_t size, uint64_t spare)
{
    if (allotment->budget.bytes == 0)
        return HP_WRITE_IT;
    uint64_t end = allotment->written + allotment->skipped + size + spare;
    if (allotment->skipped == 0 && end > allotment->size)
        extend(allotment, end);
    if (allotment->skipped == 0 && end <= allotment->size) {
        allotment->written += size;
        return HP_WRITE_IT;
    }
    allotment->is_cut |= end + RETRY_MARGIN > allotment->size_as_successor;
    allotment->skipped = allotment->is_cut ? 0 : allotment->skipped + size;
    return allotment->is_cut ? HP_STOP : HP_SKIP_IT;
}

bool hp_has_room_for(hp_allotment *allotment, uint64_t size)
{
    if (allotment->budget.bytes == 0)
        return true;
    if (allotment->skipped == 0 && allotment->written + size > allotment->size)
        extend(allotment, allotment->written + size);
    return allotment->skipped == 0 && allotment->written + size <= allotment->size;
}

bool hp_allotment_retry(hp_allotment *allotment)
{
    if (allotment->skipped == 0 || ftruncate(allotment->fd, 0) < 0 || lseek(allotment->fd, 0, SEEK_SET) < 0)
        return false;
    allotment->budget.purpose = HP_FOR_SUCCESSOR;
    hp_allotment_begin(allotment, allotment->fd, allotment->budget);
    return true;
}

bool hp_allotment_end(hp_allotment *allotment)
{
    if (allotment->budget.bytes != 0) {
        int unused = ftruncate(allotment->fd, lseek(allotment->fd, 0, SEEK_CUR));
        (void)unused;
    }
    return allotment->is_cut || allotment->skipped != 0;
}
