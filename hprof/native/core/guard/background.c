#include "guard/background.h"

#include "snapshot/job.h"

/* Oldest first. */
static struct {
    hp_job job;
    hp_outcome outcome;
} running[HP_MOST_IN_BACKGROUND];
static int count;

int hp_background_count(void)
{
    return count;
}

int hp_background_start(const hp_snapshot_request *request, const hp_outcome *outcome)
{
    hp_job *job = &running[count].job;
    /* To look for pages that forks leave out takes as long as the fork itself, and finding many would have the
     * program wait for the whole dump. So this dump does without them. */
    *job = (hp_job){.request = *request, .unforked.is_listed = true};
    running[count].outcome = *outcome;
    int error = hp_job_start(job, false, true);
    count += error == 0;
    return error;
}

bool hp_background_take(hp_outcome *outcome, bool abandon)
{
    if (count == 0 || !(abandon || hp_job_wait(&running[0].job, 0)))
        return false;
    int error = hp_job_end(&running[0].job);
    *outcome = running[0].outcome;
    outcome->error = abandon && error == ECANCELED ? ENOMEM : error;
    memmove(&running[0], &running[1], (size_t)--count * sizeof *running);
    return true;
}

/* No fork waits for the guard's lock, so another thread may have been halfway through ending a job. The page that
 * each shares with its writer may thus be gone, and is left alone. */
void hp_background_after_fork(void)
{
    count = 0;
}
