#include "guard/disk_budget.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/sizes.h"
#include "os/disk.h"

#define BATCH_GROWTH 8

/* Sparse files can add up to more than 64 bits hold. */
typedef unsigned __int128 byte_total;

/* The oldest files that one pass over the folder has met. During the pass, a heap with the newest on top. */
typedef struct {
    hp_own_file *files;
    size_t count, capacity;
} batch;

/* Leaves it in `work`, with no name and no size if there is none. */
static void find_last_oom_dump(hp_budget_work *work, int folder)
{
    const hp_own_file *file = &work->files.file;
    memset(&work->last_oom_dump, 0, sizeof work->last_oom_dump);
    for (hp_list_own_files(&work->files, folder); hp_next_own_file(&work->files);)
        if (file->is_out_of_memory_dump && file->size > 0 && hp_file_is_older(&work->last_oom_dump, file) &&
            !hp_file_is_in_use(folder, file))
            work->last_oom_dump = *file;
}

uint64_t hp_room_for_dump(hp_budget_work *work, int folder, uint64_t budget, uint64_t spare_memory,
                          hp_last_oom_dump last)
{
    uint64_t room = budget;
    for (hp_list_own_files(&work->files, folder); hp_next_own_file(&work->files);)
        if (hp_file_is_in_use(folder, &work->files.file))
            room = hp_excess(room, work->files.file.size);
    if (last == HP_KEEP_LAST_OOM_DUMP) {
        find_last_oom_dump(work, folder);
        room = hp_excess(room, work->last_oom_dump.size);
    }
    hp_disk disk = hp_disk_of(folder);
    if (disk.is_in_memory)
        room = MIN(room, spare_memory);
    if (disk.tells_size)
        room = MIN(room, disk.available_bytes - MIN(disk.available_bytes / 4, 64 * HP_MIB));
    return room;
}

/* Puts `file` in place of the top of a heap of `count`. */
static void replace_newest(hp_own_file *heap, size_t count, const hp_own_file *file)
{
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && hp_file_is_older(&heap[child], &heap[child + 1]);
        if (!hp_file_is_older(file, &heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = *file;
}

static void offer(batch *oldest, const hp_own_file *file)
{
    hp_own_file *heap = oldest->files;
    if (oldest->count < oldest->capacity) {
        size_t at = oldest->count++;
        for (; at > 0 && hp_file_is_older(&heap[(at - 1) / 2], file); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = *file;
    } else if (hp_file_is_older(file, &heap[0])) {
        replace_newest(heap, oldest->count, file);
    }
}

/* Fills the batch with the files that come next after `work->tried`, oldest first. Returns the size of all files. */
static byte_total pick_oldest(hp_budget_work *work, int folder, batch *oldest)
{
    hp_own_file *file = &work->files.file;
    byte_total total = 0;
    oldest->count = 0;
    for (hp_list_own_files(&work->files, folder); hp_next_own_file(&work->files);) {
        total += file->size;
        if (hp_file_is_older(&work->tried, file))
            offer(oldest, file);
    }
    for (size_t end = oldest->count; end-- > 1;) { /* not qsort, which calls malloc */
        *file = oldest->files[end];
        oldest->files[end] = oldest->files[0];
        replace_newest(oldest->files, end, file);
    }
    return total;
}

static void release(batch *oldest)
{
    if (oldest->capacity > HP_FIRST_BATCH)
        hp_pages_unmap(oldest->files, oldest->capacity * sizeof *oldest->files);
}

/* If the kernel refuses, the batch stays as it is, and there are more passes. */
static void enlarge(batch *oldest)
{
    size_t capacity = oldest->capacity * BATCH_GROWTH;
    hp_own_file *files = hp_pages_map(capacity * sizeof *files);
    if (files != NULL) {
        release(oldest);
        *oldest = (batch){.files = files, .capacity = capacity};
    }
}

/* Another process may be making room too. */
static bool evict(int folder, const hp_own_file *file)
{
    return !hp_file_is_in_use(folder, file) && (unlinkat(folder, file->name, 0) == 0 || errno == ENOENT);
}

/* Memory may be all but gone, and as a rule few files have to go: so the batches start small. */
void hp_enforce_disk_budget(hp_budget_work *work, int folder, uint64_t budget, hp_last_oom_dump last)
{
    memset(work, 0, sizeof *work);
    batch oldest = {.files = work->first_batch, .capacity = HP_FIRST_BATCH};
    byte_total total = pick_oldest(work, folder, &oldest);
    if (total > budget && last == HP_KEEP_LAST_OOM_DUMP)
        find_last_oom_dump(work, folder);
    for (;;) {
        for (size_t i = 0; i < oldest.count && total > budget; i++)
            if (strcmp(oldest.files[i].name, work->last_oom_dump.name) != 0 && evict(folder, &oldest.files[i]))
                total -= oldest.files[i].size;
        if (total <= budget || oldest.count < oldest.capacity)
            break;
        work->tried = oldest.files[oldest.count - 1];
        enlarge(&oldest);
        total = pick_oldest(work, folder, &oldest);
    }
    release(&oldest);
}
