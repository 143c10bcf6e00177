/* Weak definitions that let the core link while its parts are being written. */
#include "module.h"
#include "service/service.h"
#include "snapshot/snapshot.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define W __attribute__((weak))
W int hp_service_add_to(PyObject *m) { return 0; }
W void hp_watcher_add(hp_tick *t) {}
W void hp_watcher_remove(hp_tick *t) {}
W void hp_pump_wake(void) {}
