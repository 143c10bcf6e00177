/* The recorder's file, as in docs/internals/recorder-format.md. The process may die between any two instructions,
 * so what is written in several steps is made part of the file by one last store of a word. */
#pragma once

#include "sampler/sites.h"

#include "os/neighbours.h"
#include "recorder/faults.h"
#include "recorder/sharing.h"
#include "sampler/history.h"
#include "sampler/portions.h"

#define HP_RECORDER_MAGIC "hprof-recorder\0\1"
#define HP_FACTS_CAPACITY 8192

typedef struct {
    char magic[16];
    uint64_t log_capacity;
    _Atomic uint64_t log;   /* twice the bytes in use, plus which of the two logs */
    _Atomic uint64_t facts; /* likewise */
    _Atomic uint64_t points;
    uint64_t time_ns, is_closed;
    uint64_t interval, stack_depth, native, tracking;
    char limit_kind[32];
} hp_recorder_header;

typedef struct {
    char name[56];
    uint64_t value;
} hp_recorded_counter;

/* Notes take the last slots of the counters. A reader takes a slot that begins with 0 for an unused counter. */
typedef struct {
    uint64_t zero;
    char name[16];
    uint64_t pid, bytes, unused[3];
} hp_neighbour_note;

typedef struct {
    uint64_t zero;
    hp_sharing figures;
    uint64_t page_bytes, stride, windows;
} hp_sharing_note_slot;

typedef struct {
    hp_sharing_note_slot sharing;
    hp_neighbour_note largest[HP_MOST_NEIGHBOURS];
    uint64_t zero;
    uint64_t inode;                                        /* by which a reader tells this file from a copy */
    uint64_t time_ns, used_bytes, own_bytes, others_bytes; /* of the cgroup, as when `largest` was found */
    uint64_t peak_rss_time_ns, peak_rss_bytes;
    /* Other processes write this one too, with pwrite. */
    struct {
        uint8_t zero, kind, number, oom_kill;
        uint32_t sender;
        uint64_t time_ns, unused[6];
    } ending;
} hp_recorder_notes;

enum { HP_ENDED_BY_EXIT = 1 };
enum { HP_ENDED_FOR_MEMORY = 2 };

typedef struct {
    hp_recorder_header header;
    char facts[2][HP_FACTS_CAPACITY];
    hp_recorded_counter counters[115];
    hp_recorder_notes notes;
    hp_point timeline[HP_TIMELINE_POINTS];
    hp_collection collections[256];
    char logs[];
} hp_recorder_file;

_Static_assert(sizeof(hp_recorder_file) == 73728, "the logs start where the format says");

enum { HP_ENTRY_SYMBOL = 1, HP_ENTRY_STACK, HP_ENTRY_SITE, HP_ENTRY_LABELS, HP_ENTRY_PORTION };

typedef struct {
    uint32_t kind, size; /* of what follows, which is padded to a multiple of 8 */
} hp_entry;

/* Each entry names the latest peak that it knows of, so a new peak costs no write of its own. The highest number is
 * the file's peak, and an entry with a lower one has not changed since. */
typedef struct {
    hp_site_row now;
    uint64_t newest_ns, peak_number, peak_time_ns;
    hp_peak_row at_peak;
    hp_site_times times;
} hp_site_entry;

typedef struct {
    hp_portion_row row;
    uint64_t peak_number;
} hp_portion_entry;

/* NULL while none is open. Guarded by the sampler's lock. */
hp_recorder_file *hp_current_recorder(void);

/* Its room for the windows of private pages, after the logs. Only a forked child has any. */
uint64_t *hp_recorder_windows(size_t *capacity);

#define HP_CAN_TOUCH(part) hp_faults_allow(&(part), sizeof(part))

/* Writes the sites into a new file. */
void hp_log_begin(hp_recorder_file *file, size_t log_capacity);

/* For a site that has changed. Does nothing while no file is open. */
void hp_log_copy_site(hp_site *site);
void hp_log_copy_portion(hp_portion *portion);

/* Copies the sites whose copies were left for later. */
void hp_log_catch_up(hp_recorder_file *file);
