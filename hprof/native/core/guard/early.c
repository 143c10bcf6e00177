#include "guard/early.h"

#include "guard/settings.h"

/* The others under a hidden ancestor can hold no more than the whole machine does. A /proc that shows only
 * the container tells nothing of them. */
static bool may_be_near(const hp_gauge *gauge, const hp_gauge *machine, uint64_t threshold)
{
    return machine->limit <= gauge->limit || machine->used >= threshold;
}

uint64_t hp_early_dump_at(const hp_measurement *reading, int index, const hp_trigger *trigger)
{
    const hp_gauge *gauge = &reading->of[index];
    if (reading->of[HP_LIMIT_CONFIG].limit) /* the user has said where the danger is */
        return HP_NOT_DUE;
    uint64_t steps[3] = {0}, next = HP_NOT_DUE;
    /* By default these leave room for other containers that hold 38% and 23% of the limit. */
    if (gauge->is_inherited && may_be_near(gauge, &reading->of[HP_LIMIT_MACHINE], trigger->threshold)) {
        steps[0] = trigger->threshold / 6 * 4;
        steps[1] = trigger->threshold / 6 * 5;
    }
    /* A hidden ancestor may forbid swap, and systemd-oomd kills what swaps too much. */
    if (gauge->is_swap_unbounded)
        steps[2] = (uint64_t)((double)(gauge->limit - gauge->swap) * hp_settings.threshold);
    for (int i = 0; i < 3; i++)
        if (steps[i] > trigger->early_done_at && steps[i] < next)
            next = steps[i];
    return next;
}
