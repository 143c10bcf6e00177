/* What the rest of the service needs of the watcher. Other parts use service.h. */
#pragma once

#include "base/clock.h"
#include "service/service.h"

/* How long periodic work rests after a fork. A child that only exits or execs is gone by then. */
#define HP_AFTER_FORK_NS (20 * HP_MILLISECOND)

/* Sets when a tick is due, for a watcher that is about to start. */
void hp_watcher_plan(hp_tick *tick, uint64_t delay_ns);

/* In a forked child, before any Python runs: every tick is due after that rest. */
void hp_watcher_begin_in_child(void);
