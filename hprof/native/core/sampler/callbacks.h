/* How the sampler reaches the layers above it. Each registers from a constructor, so before any hook is
 * installed, and nothing changes after that, across forks too. Until then each callback does nothing, so no
 * call needs a test. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A hook calls the guard at least once for this many bytes that a thread requests,
 * and before every single request of this size or more. */
#define HP_GUARD_STRIDE (1024 * 1024)

/* On any thread, with or without the GIL, but under none of hprof's locks: a call may take a snapshot. */
typedef struct {
    bool (*allows_request)(size_t size); /* before the allocation; false makes it fail */
    bool (*allows_reservation)(size_t size); /* likewise, for address space that may never be touched */
    void (*request_failed)(size_t size); /* before the failure is returned */
    void (*measure_now)(void);           /* usage may have grown unseen; it keeps errno */
} hp_request_guard;

/* A site of tracked blocks may change by this many bytes before the observer is told. */
#define HP_OBSERVER_LAG (16 * 1024)

struct hp_portion;
struct hp_site;

/* For whoever keeps a copy of the tables. Each keeps errno, and all but the last two are under the tables' lock. */
typedef struct {
    void (*site_changed)(struct hp_site *site);
    void (*portion_changed)(struct hp_portion *portion); /* after its site */
    void (*timeline_changed)(size_t first_changed);
    void (*before_clear)(void);
    void (*may_have_forked)(void); /* in a child before it uses the tables; at times in the parent too */
    void (*passed_mark)(void);     /* after an allocation that left more bytes live than hp_live_bytes_mark */
} hp_table_observer;

/* The observer moves it. */
extern _Atomic uint64_t hp_live_bytes_mark;

/* Starts or ends the sampling of malloc and mmap. With the GIL, and under none of hprof's locks. */
typedef void hp_native_switch(bool wanted);

void hp_register_request_guard(hp_request_guard guard);
void hp_register_table_observer(hp_table_observer observer);
void hp_register_native_switch(hp_native_switch *set_native);

/* Only the sampler calls these. */
extern hp_request_guard hp_guard;
extern hp_table_observer hp_observer;
extern hp_native_switch *hp_switch_native;
