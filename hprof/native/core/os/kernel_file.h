/* A small kernel file that is read again and again through one kept descriptor. The program may close
 * or reuse any descriptor, so ours is checked before each use. They share a buffer, so one lock must
 * cover them all: the guard's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Atomic for the sake of hp_kernel_file_is_at. */
typedef struct {
    _Atomic bool is_open;
    _Atomic int fd;
    _Atomic dev_t device;
    _Atomic ino_t inode;
} hp_kernel_file;

/* Opens `folder`/`name`, unless it is still open. */
bool hp_kernel_file_open(hp_kernel_file *file, const char *folder, const char *name);

/* The text of `folder`/`name`, valid until the next read of any such file. NULL if unreadable or empty. */
const char *hp_kernel_file_read(hp_kernel_file *file, const char *folder, const char *name);

void hp_kernel_file_close(hp_kernel_file *file);

/* The rest need no lock. */

/* Whether the file is open, and `fd` leads to it just now. */
bool hp_kernel_file_is_at(const hp_kernel_file *file, int fd);

/* Reads the number at `*text`, after any blanks, and moves past it. 0 if there is none. */
uint64_t hp_next_number(const char **text);

/* The number on the line that starts with `label`, or 0. */
uint64_t hp_labelled_number(const char *text, const char *label);
