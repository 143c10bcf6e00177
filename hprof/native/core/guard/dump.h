/* Writes the guard's dumps, and remembers them until Python has told the plugins.
 * Callers hold the guard's lock. */
#pragma once

#include "guard/meter.h"
#include "sampler/sampler.h"

typedef struct {
    const char *reason;
    hp_usage usage;
    uint64_t request; /* 0 if no request is to blame */
    hp_stack_id stack;
    bool is_precaution; /* a request was large, or the dump is early: the process may well live on */
    bool is_harmless;   /* the request gets no memory, so the program need not wait for the dump */
} hp_cause;

typedef struct {
    hp_cause cause;
    char name[128]; /* empty if there is no file */
    uint64_t size;
    int error; /* an errno, or 0 if the dump is whole or none was wanted */
    bool is_told;
} hp_outcome;

/* Opens the output folder, as hp_folder_open does. */
int hp_dump_open_folder(void);

/* Whether another process has dumped into `folder` in the last `age_ns`, and since this one began. */
bool hp_dump_was_taken_by_another(int folder, uint64_t age_ns);

/* `folder` is what hp_dump_open_folder just returned. With `supersedes`, a whole dump takes the place
 * of the last one, if that was a precaution and no plugin has heard of it.
 * A harmless cause returns after the fork, and needs a free place in the background. */
void hp_dump_write(int folder, const hp_cause *cause, const hp_measurement *reading, bool supersedes);

/* Sees to the dumps of harmless causes whose writers have ended. With `abandon`, it first ends them all. */
void hp_dump_collect(bool abandon);

/* Whether one of those has been collected since the last call. This needs no lock. */
bool hp_dump_take_news(void);

/* Copies out the oldest outcome that plugins have not heard of, if there is one. */
bool hp_dump_next_untold(hp_outcome *outcome);

/* Starts afresh: in a new process, or with another folder. */
void hp_dump_forget(void);
