#include "guard/disk_budget.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/pages.h"
#include "base/sizes.h"
#include "guard/own_files.h"
#include "os/disk.h"

#define FIRST_BATCH 8
#define BATCH_GROWTH 8

/* Sparse files can add up to more than 64 bits hold. */
typedef unsigned __int128 byte_total;

/* The oldest files that one pass over the folder has met. During the pass, a heap with the newest on top. */
typedef struct {
    hp_own_file *files;
    size_t count, capacity;
} batch;

static uint64_t budget_left_by_files_in_use(int folder, uint64_t budget)
{
    hp_file_listing files;
    for (hp_list_own_files(&files, folder); hp_next_own_file(&files);)
        if (hp_file_is_in_use(folder, &files.file))
            budget = hp_excess(budget, files.file.size);
    return budget;
}

/* With no name and no size if there is none. */
static hp_own_file find_last_oom_dump(int folder)
{
    hp_own_file last = {0};
    hp_file_listing files;
    for (hp_list_own_files(&files, folder); hp_next_own_file(&files);)
        if (files.file.is_out_of_memory_dump && files.file.size > 0 && hp_file_is_older(&last, &files.file) &&
            !hp_file_is_in_use(folder, &files.file))
            last = files.file;
    return last;
}

uint64_t hp_room_for_dump(int folder, uint64_t budget, uint64_t spare_memory, hp_last_oom_dump last)
{
    uint64_t room = budget_left_by_files_in_use(folder, budget);
    if (last == HP_KEEP_LAST_OOM_DUMP)
        room = hp_excess(room, find_last_oom_dump(folder).size);
    hp_disk disk = hp_disk_of(folder);
    if (disk.is_in_memory)
        room = MIN(room, spare_memory);
    if (disk.tells_size)
        room = MIN(room, disk.available_bytes - MIN(disk.available_bytes / 4, 64 * HP_MIB));
    return room;
}

bool hp_last_oom_dump_is_crowded_out(int folder, uint64_t budget)
{
    return find_last_oom_dump(folder).size > budget_left_by_files_in_use(folder, budget);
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

/* Fills the batch with the files that come next after `after`, oldest first. Returns the size of all files. */
static byte_total pick_oldest(int folder, const hp_own_file *after, batch *oldest)
{
    byte_total total = 0;
    hp_file_listing files;
    oldest->count = 0;
    for (hp_list_own_files(&files, folder); hp_next_own_file(&files);) {
        total += files.file.size;
        if (hp_file_is_older(after, &files.file))
            offer(oldest, &files.file);
    }
    for (size_t end = oldest->count; end-- > 1;) { /* not qsort, which calls malloc */
        hp_own_file displaced = oldest->files[end];
        oldest->files[end] = oldest->files[0];
        replace_newest(oldest->files, end, &displaced);
    }
    return total;
}

static void release(batch *oldest)
{
    if (oldest->capacity > FIRST_BATCH)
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
void hp_enforce_disk_budget(int folder, uint64_t budget, hp_last_oom_dump last)
{
    hp_own_file first_batch[FIRST_BATCH], tried = {0}, kept = {0};
    batch oldest = {.files = first_batch, .capacity = FIRST_BATCH};
    byte_total total = pick_oldest(folder, &tried, &oldest);
    if (total > budget && last == HP_KEEP_LAST_OOM_DUMP)
        kept = find_last_oom_dump(folder);
    for (;;) {
        for (size_t i = 0; i < oldest.count && total > budget; i++)
            if (strcmp(oldest.files[i].name, kept.name) != 0 && evict(folder, &oldest.files[i]))
                total -= oldest.files[i].size;
        if (total <= budget || oldest.count < oldest.capacity)
            break;
        tried = oldest.files[oldest.count - 1];
        enlarge(&oldest);
        total = pick_oldest(folder, &tried, &oldest);
    }
    release(&oldest);
}
