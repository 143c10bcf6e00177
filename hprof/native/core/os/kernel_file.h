/* A small kernel file that is read again and again through one kept descriptor. The program may close
 * or reuse any descriptor, so ours is checked before each use. They share a buffer, so one lock must
 * cover them all: the guard's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    bool is_open;
    int fd;
    dev_t device;
    ino_t inode;
} hp_kernel_file;

/* The text of `folder`/`name`, valid until the next read of any such file. NULL if unreadable or empty. */
const char *hp_kernel_file_read(hp_kernel_file *file, const char *folder, const char *name);

void hp_kernel_file_close(hp_kernel_file *file);

/* The rest need no lock. */

/* Reads the number at `*text`, after any blanks, and moves past it. 0 if there is none. */
uint64_t hp_next_number(const char **text);

/* The number on the line that starts with `label`, or 0. */
uint64_t hp_labelled_number(const char *text, const char *label);
