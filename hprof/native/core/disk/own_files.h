/* Lists the regular files in the output folder that bear a name of hprof's choosing: see dumpfile/names.py.
 * Other users' old files that only they can delete, as in /tmp, are left out. No malloc, no lock and no shared state. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "os/disk.h"

typedef struct {
    char name[NAME_MAX + 1];
    uint64_t size, modified_ns;
    uint64_t pid, number; /* as the name gives them; a reason's first dump is number 1 */
    uid_t user;
    bool is_recorder, is_out_of_memory_dump;
} hp_own_file;

typedef struct {
    hp_folder_reader reader;
    hp_own_file file;
    uid_t user;
    bool can_delete_all;
} hp_file_listing;

/* One listing at a time for each descriptor, whose position it uses. */
void hp_list_own_files(hp_file_listing *files, int folder);

/* Fills in `files->file`, if there is another. */
bool hp_next_own_file(hp_file_listing *files);

/* A total order: by time, and within a tick of the clock by run and number. */
bool hp_file_is_older(const hp_own_file *a, const hp_own_file *b);

/* Whether it was written to in the last minute. */
bool hp_file_is_fresh(const hp_own_file *file);

/* Whether it ends with a dump's last record. */
bool hp_dump_is_whole(int folder, const hp_own_file *file);

/* Whether a live process is writing the file. */
bool hp_file_is_in_use(int folder, const hp_own_file *file);
