#include "disk/budget.h"

#include <string.h>
#include <sys/param.h>

#include "base/sizes.h"

#define LEAST_RECORDER (HP_MIB / 8)

static uint64_t left_by(hp_byte_total taken, uint64_t budget)
{
    return taken < budget ? budget - (uint64_t)taken : 0;
}

static hp_byte_total size_of_all(hp_file_listing *files, int folder)
{
    hp_byte_total total = 0;
    for (hp_list_own_files(files, folder); hp_next_own_file(files);)
        total += files->file.size;
    return total;
}

/* Returns the size of the files in use. Leaves the last dumps in `work`, with no name and no size if there are none. */
static hp_byte_total find_what_stays(hp_budget_work *work, int folder)
{
    hp_file_listing *files = &work->eviction.files;
    const hp_own_file *file = &files->file;
    hp_byte_total in_use = 0;
    memset(&work->last_oom_dump, 0, sizeof *file);
    memset(&work->last_whole_oom_dump, 0, sizeof *file);
    for (hp_list_own_files(files, folder); hp_next_own_file(files);) {
        if (hp_file_is_in_use(folder, file)) {
            in_use += file->size;
        } else if (file->is_out_of_memory_dump && file->size > 0) {
            if (hp_file_is_older(&work->last_oom_dump, file))
                work->last_oom_dump = *file;
            if (hp_file_is_older(&work->last_whole_oom_dump, file) && hp_dump_is_whole(folder, file))
                work->last_whole_oom_dump = *file;
        }
    }
    return in_use;
}

hp_room hp_make_room(hp_budget_work *work, int folder, uint64_t budget, hp_room_purpose purpose, uint64_t needed,
                     uint64_t wanted)
{
    if (size_of_all(&work->eviction.files, folder) + wanted <= budget)
        return (hp_room){.granted = wanted};
    uint64_t room = left_by(find_what_stays(work, folder), budget);
    hp_room refusal = {.for_successor = room};
    const hp_own_file *whole = &work->last_whole_oom_dump, *last = &work->last_oom_dump;
    bool spares_whole = purpose != HP_FOR_SUCCESSOR;
    bool spares_last = purpose == HP_FOR_OTHER_FILE && strcmp(last->name, whole->name) != 0;
    work->eviction.spared[0] = spares_whole ? whole->name : "";
    work->eviction.spared[1] = spares_last ? last->name : "";
    room = hp_excess(hp_excess(room, spares_whole ? whole->size : 0), spares_last ? last->size : 0);
    if (room < needed)
        return refusal;
    room = left_by(hp_evict_oldest(&work->eviction, folder, budget - MIN(wanted, room)), budget);
    return room < needed ? refusal : (hp_room){.granted = MIN(wanted, room)};
}

static hp_byte_total size_of_recorders(hp_file_listing *files, int folder, bool only_live)
{
    hp_byte_total total = 0;
    for (hp_list_own_files(files, folder); hp_next_own_file(files);)
        if (files->file.is_recorder && (!only_live || hp_file_is_in_use(folder, &files->file)))
            total += files->file.size;
    return total;
}

/* Live recorders can't be deleted, so they may take only a quarter of the budget. Each takes half of what is left of
 * the first eighth, and the second eighth is for many more of the least size. */
uint64_t hp_recorder_size(hp_budget_work *work, int folder, uint64_t budget, uint64_t most)
{
    hp_file_listing *files = &work->eviction.files;
    if (left_by(size_of_recorders(files, folder, false), budget / 8) / 2 >= most)
        return most;
    hp_byte_total live = size_of_recorders(files, folder, true);
    if (left_by(live, budget / 4) < LEAST_RECORDER)
        return 0;
    return MAX(MIN(left_by(live, budget / 8) / 2, most), LEAST_RECORDER);
}

uint64_t hp_room_on_disk(int folder, uint64_t spare_memory)
{
    hp_disk disk = hp_disk_of(folder);
    uint64_t room = disk.is_in_memory ? spare_memory : UINT64_MAX;
    return disk.tells_size ? MIN(room, disk.available_bytes - MIN(disk.available_bytes / 4, 64 * HP_MIB)) : room;
}
