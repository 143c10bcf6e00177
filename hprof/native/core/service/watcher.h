/* What the rest of the service needs of the watcher. Other parts use service.h. */
#pragma once

/* In a forked child: the tick that the parent was running never ends here, and is due again. */
void hp_watcher_forget_tick(void);
