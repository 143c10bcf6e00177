/* The files of /proc/self that are read all the time. Opening one takes the lowest free descriptor for a moment, on which
 * a thread of the program may be counting. So the guard keeps one descriptor for each, which every reader shares. */
#pragma once

#include <sys/types.h>

typedef enum { HP_SELF_STATM, HP_SELF_STATUS, HP_SELF_FILES } hp_self_file;

/* These three need the guard's lock. The text is as for hp_kernel_file_read. */
const char *hp_self_file_read(hp_self_file which);
void hp_self_files_keep(void);
void hp_self_files_close(void);

/* Like pread. It opens the file for this one call if no descriptor is kept, or a fork has left the parent's. It needs no
 * lock and has no cancellation point: safe inside malloc. */
ssize_t hp_self_file_read_at(hp_self_file which, char *text, size_t size, off_t offset);
