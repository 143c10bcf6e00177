/* Folders and the file systems that they are on. No malloc and no shared state. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In place of readdir, which calls malloc. It uses the descriptor's position. */
typedef struct {
    int folder;
    long length, offset;
    _Alignas(uint64_t) char entries[1024]; /* small, since a hook may run on a small stack */
} hp_folder_reader;

void hp_read_folder(hp_folder_reader *reader, int folder);

/* NULL at the end. Valid until the next call. */
const char *hp_next_name(hp_folder_reader *reader);

/* Keeps out whoever else locks the folder this way, of any user, until it is unlocked or its holder dies. It does not
 * meet flock. False once `patience_ns` has passed. Where the file system has no locks, everyone gets it. */
bool hp_lock_folder(int folder, uint64_t patience_ns);
void hp_unlock_folder(int folder);

/* The most that a file may grow to. To find that out by trying would bring SIGXFSZ. */
uint64_t hp_largest_file(void);

typedef struct {
    bool is_in_memory; /* its files take memory, as on tmpfs */
    bool tells_size;
    uint64_t available_bytes;
} hp_disk;

/* All zero if the kernel does not say. */
hp_disk hp_disk_of(int fd);

/* Turns off copy-on-write for a new file, where the file system has that. */
void hp_overwrite_in_place(int fd);

/* Has the kernel make these pages of a mapping writable, as a store would. Returns 0 or an errno: EFAULT or
 * EHWPOISON where a store would raise SIGBUS, and EINVAL before Linux 5.14. */
int hp_prepare_for_stores(const void *start, size_t size);

/* Whether the kernel makes up the file, so that opening it can't wait for a disk or a network. */
bool hp_is_kernel_path(const char *path);
