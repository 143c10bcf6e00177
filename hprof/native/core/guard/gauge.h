/* A small kernel file that is read again and again through one kept descriptor. The program may close
 * or reuse any descriptor, so ours is checked before each use. Callers hold the guard's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    bool is_open;
    int fd;
    dev_t device;
    ino_t inode;
} hp_gauge;

/* The text of `folder`/`name`, valid until the next read of any gauge. NULL if unreadable or empty. */
const char *hp_gauge_read(hp_gauge *gauge, const char *folder, const char *name);

void hp_gauge_close(hp_gauge *gauge);

/* Reads the number at `*text`, after any blanks, and moves past it. 0 if there is none. */
uint64_t hp_next_number(const char **text);

/* The number on the line that starts with `label`, or 0. */
uint64_t hp_labelled_number(const char *text, const char *label);
