#include "snapshot/snapshot.h"
void hp_snapshot_park(void) {}
void hp_snapshot_unpark(void) {}
