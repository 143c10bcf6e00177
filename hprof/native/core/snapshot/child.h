/* Where a dump is written: in a child if possible, else in the paused program. Under the snapshot lock, and while
 * refusals are caught (os/sandbox.h). */
#pragma once

#include "snapshot/job.h"

/* Sets `child`. False, with nothing written, if there can be none that sees the whole heap. */
bool hp_write_in_child(hp_job *job);

/* Leaves the outcome in `status`. */
void hp_write_in_process(hp_job *job);
