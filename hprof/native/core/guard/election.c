#include "guard/dump.h"

#include "base/clock.h"
#include "guard/election.h"
#include "guard/folder.h"
#include "snapshot/snapshot.h"

#define MAIN_SHARE 0.5
#define LONGEST_WAIT_NS (20 * HP_SECOND)
/* How long the others leave a process that grew more to go first. */
#define HEAD_START_NS HP_SECOND
/* A bystander has little to show: any dump this recent will do in place of its own. */
#define RECENT_NS (600 * HP_SECOND)

/* Waiting holds this process's allocating threads, which leaves the other's dump its room.
 * It ends early if this process goes on growing in a way that no hook holds. */
static void wait_for_folder(int folder, const hp_trigger *trigger)
{
    uint64_t deadline = hp_monotonic_ns() + LONGEST_WAIT_NS;
    uint64_t most_rss = trigger->latest.rss + hp_excess(trigger->limit, trigger->latest.used) / 3;
    hp_snapshot_park();
    while (!hp_folder_try_lock(folder) && hp_monotonic_ns() < deadline && hp_meter_read(false)->rss <= most_rss)
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    hp_snapshot_unpark();
}

hp_election hp_elect_dumper(int folder, int index, hp_trigger *trigger, uint64_t due_at)
{
    double share = hp_trigger_own_share(trigger);
    bool is_bystander = share < HP_GROWER_SHARE;
    if (trigger->reached_ns == 0)
        trigger->reached_ns = hp_monotonic_ns();
    /* A machine may be filled by anything, and its OOM killer picks a large process. */
    if (is_bystander && index == HP_LIMIT_MACHINE && trigger->latest.rss < trigger->limit / 4)
        return HP_DUMP_ELSEWHERE;
    if (folder >= 0 && !hp_folder_try_lock(folder)) {
        if (is_bystander)
            return HP_DUMP_UNDECIDED;
        wait_for_folder(folder, trigger);
    }
    if (share >= MAIN_SHARE)
        return HP_DUMP_HERE;
    uint64_t waited = hp_monotonic_ns() - trigger->reached_ns;
    if (hp_dump_was_taken_by_another(folder, waited + (is_bystander ? RECENT_NS : HEAD_START_NS)))
        return HP_DUMP_ELSEWHERE;
    /* The smaller the share, the longer the wait: in time, or in bytes if usage rises fast. */
    double delay = 1 - share / MAIN_SHARE;
    double beyond = (double)hp_excess(trigger->latest.used, due_at);
    double room = (double)hp_excess(trigger->ceiling, due_at);
    bool is_due = (double)waited >= delay * HEAD_START_NS || beyond >= delay * room / 2;
    return is_due ? HP_DUMP_HERE : HP_DUMP_UNDECIDED;
}
