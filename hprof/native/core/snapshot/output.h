/* Writes a dump's bytes to its file. The kernel's copying takes a third of a large dump's time, so a child with a
 * second core leaves that to a thread while it walks on. The snapshot's lock guards all of it. */
#pragma once

#include <stddef.h>

/* Only in a child, which it does not outlast. Where there can be no thread, nothing changes. */
void hp_output_start_thread(void);

/* These return 0, or an errno after which the file may end anywhere. Between the last two, bytes may wait in a
 * buffer, and an error may be that of an earlier call's bytes. */
int hp_output_write(int fd, const void *bytes, size_t size);
void hp_output_begin_buffering(void);
int hp_output_end_buffering(int fd);
