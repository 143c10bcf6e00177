#include "disk/eviction.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/pages.h"

#define BATCH_GROWTH 8

/* The oldest files that one pass over the folder has met. During the pass, a heap with the newest on top. */
typedef struct {
    hp_own_file *files;
    size_t count, capacity;
} batch;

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
static hp_byte_total pick_oldest(hp_eviction *work, int folder, batch *oldest)
{
    hp_own_file *file = &work->files.file;
    hp_byte_total total = 0;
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

/* An empty file frees nothing, and its writer may be just about to lock it. */
static bool evict(const hp_eviction *work, int folder, const hp_own_file *file)
{
    if (strcmp(file->name, work->spared[0]) == 0 || strcmp(file->name, work->spared[1]) == 0 ||
        (file->size == 0 && hp_file_is_fresh(file)) || hp_file_is_in_use(folder, file))
        return false;
    return unlinkat(folder, file->name, 0) == 0 || errno == ENOENT;
}

/* Memory may be all but gone, and as a rule few files have to go: so the batches start small. */
hp_byte_total hp_evict_oldest(hp_eviction *work, int folder, uint64_t most)
{
    memset(&work->tried, 0, sizeof work->tried);
    batch oldest = {.files = work->first_batch, .capacity = HP_FIRST_BATCH};
    hp_byte_total total;
    for (;; enlarge(&oldest)) {
        total = pick_oldest(work, folder, &oldest);
        for (size_t i = 0; i < oldest.count && total > most; i++)
            if (evict(work, folder, &oldest.files[i]))
                total -= oldest.files[i].size;
        if (total <= most || oldest.count < oldest.capacity)
            break;
        work->tried = oldest.files[oldest.count - 1];
    }
    release(&oldest);
    return total;
}
