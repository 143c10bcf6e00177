#include "recorder/recorder.h"
void hp_recorder_copy_site(hp_site *site) { site->recorded_bytes = site->live_bytes; }
void hp_recorder_copy_timeline(size_t first_changed) { (void)first_changed; }
void hp_recorder_close(void) {}
void hp_recorder_leave_to_parent(void) {}
PyMethodDef hp_recorder_methods[] = {{0}};
