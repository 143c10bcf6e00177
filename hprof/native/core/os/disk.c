#include "os/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/threads.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

void hp_read_folder(hp_folder_reader *reader, int folder)
{
    lseek(folder, 0, SEEK_SET);
    reader->folder = folder;
    reader->length = reader->offset = 0;
}

const char *hp_next_name(hp_folder_reader *reader)
{
    if (reader->offset >= reader->length) {
        reader->offset = 0;
        if ((reader->length = syscall(SYS_getdents64, reader->folder, reader->entries, sizeof reader->entries)) <= 0)
            return NULL;
    }
    const char *entry = reader->entries + reader->offset;
    reader->offset += ((const struct dirent64 *)entry)->d_reclen;
    return entry + offsetof(struct dirent64, d_name);
}

static int ask_for_lock(int folder, int command, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_len = 1};
    return fcntl(folder, command, &lock) == 0 ? lock.l_type : F_UNLCK;
}

/* A folder can't be opened for writing, so it takes only shared locks. Whoever has one and sees no other is alone.
 * Two that see each other both step back, for times that the clock's low digits make differ. */
bool hp_lock_folder(int folder, uint64_t patience_ns)
{
    uint64_t deadline = hp_monotonic_ns() + patience_ns;
    for (uint64_t longest_nap = HP_MILLISECOND / 8;; longest_nap *= longest_nap < 8 * HP_MILLISECOND ? 2 : 1) {
        if (ask_for_lock(folder, F_OFD_GETLK, F_WRLCK) == F_UNLCK) {
            ask_for_lock(folder, F_OFD_SETLK, F_RDLCK);
            if (ask_for_lock(folder, F_OFD_GETLK, F_WRLCK) == F_UNLCK)
                return true;
            hp_unlock_folder(folder);
        }
        uint64_t now = hp_monotonic_ns();
        if (now >= deadline)
            return false;
        hp_nap((long)(now % 997 * longest_nap / 997));
    }
}

void hp_unlock_folder(int folder)
{
    ask_for_lock(folder, F_OFD_SETLK, F_UNLCK);
}

uint64_t hp_largest_file(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

hp_disk hp_disk_of(int fd)
{
    struct statfs disk;
    if (fstatfs(fd, &disk) < 0)
        return (hp_disk){0};
    return (hp_disk){
        .is_in_memory = disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC,
        .tells_size = disk.f_blocks != 0,
        .available_bytes = (uint64_t)disk.f_bavail * (uint64_t)(disk.f_frsize ? disk.f_frsize : disk.f_bsize),
    };
}

void hp_overwrite_in_place(int fd)
{
    int flags;
    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0)
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
}

int hp_prepare_for_stores(const void *start, size_t size)
{
    size_t offset = (uintptr_t)start % (size_t)getpagesize();
    return madvise((char *)start - offset, offset + size, MADV_POPULATE_WRITE) == 0 ? 0 : errno;
}

bool hp_is_kernel_path(const char *path)
{
    return strncmp(path, "/proc/", 6) == 0;
}
