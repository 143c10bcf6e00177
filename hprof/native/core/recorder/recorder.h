/* The flight recorder: a copy of the sites, their stacks and the timeline in a shared file mapping,
 * laid out as in docs/recorder-format.md. Unless it says otherwise, call each under the sampler's
 * lock. They do nothing while no
 * file is open, and keep errno. */
#pragma once

#include "sampler/sites.h"

/* The copy of a site of tracked blocks may be this many bytes behind. */
#define HP_RECORDER_LAG (16 * 1024)

void hp_recorder_copy_site(hp_site *site);
void hp_recorder_copy_timeline(size_t first_changed);
void hp_recorder_close(void);

/* After an allocation, and without the lock. A program can fill memory between two ticks, so the timeline
 * also gets a point whenever the live bytes pass this mark. */
extern _Atomic uint64_t hp_recorder_next_mark;
void hp_recorder_measure(void);

/* In a child, lets go of the parent's file. In the process that opened it, does nothing. */
void hp_recorder_leave_to_parent(void);

extern PyMethodDef hp_recorder_methods[];
