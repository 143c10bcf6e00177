/* Copies into the file which other processes filled the cgroup. */
#include "recorder/recorder.h"

#include "recorder/layout.h"
#include "sampler/lock.h"

/* As with the timeline, the notes are not read while they have no time. */
static void copy(volatile hp_recorder_notes *notes, const hp_neighbours *neighbours)
{
    notes->time_ns = 0;
    for (size_t i = 0; i < HP_MOST_NEIGHBOURS; i++) {
        const hp_neighbour *neighbour = &neighbours->largest[i];
        for (size_t k = 0; k < sizeof neighbour->name; k++)
            notes->largest[i].name[k] = neighbour->name[k];
        notes->largest[i].pid = neighbour->pid;
        notes->largest[i].bytes = neighbour->rss_bytes;
    }
    notes->used_bytes = neighbours->usage.used_bytes;
    notes->own_bytes = neighbours->usage.rss_bytes;
    notes->others_bytes = neighbours->rss_bytes;
    notes->time_ns = neighbours->time_ns;
}

void hp_recorder_note_neighbours(const hp_neighbours *neighbours)
{
    if (hp_lock_depth != 0)
        return;
    hp_lock_tables();
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL && HP_CAN_TOUCH(file->notes))
        copy(&file->notes, neighbours);
    hp_unlock_tables();
}
