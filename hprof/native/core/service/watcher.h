/* What the rest of the service needs of the watcher. Other parts use service.h. */
#pragma once

/* Starts the thread if there is a tick, and ends it if there is none. Needs the GIL. */
void hp_watcher_settle(void);

/* In a forked child: the tick that the parent was running never ends here, and is due again. */
void hp_watcher_forget_tick(void);
