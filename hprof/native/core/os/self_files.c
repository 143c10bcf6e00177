#include "os/self_files.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/kernel_file.h"

#define FOLDER "/proc/self"

static const struct {
    const char *name, *path;
} files[HP_SELF_FILES] = {{"statm", FOLDER "/statm"}, {"status", FOLDER "/status"}};
static hp_kernel_file kept[HP_SELF_FILES];
static _Atomic pid_t kept_by; /* not every fork runs the handler that closes them */

const char *hp_self_file_read(hp_self_file which)
{
    return hp_kernel_file_read(&kept[which], FOLDER, files[which].name);
}

void hp_self_files_keep(void)
{
    pid_t self = getpid();
    if (kept_by != self)
        hp_self_files_close();
    for (int i = 0; i < HP_SELF_FILES; i++)
        hp_kernel_file_open(&kept[i], FOLDER, files[i].name);
    kept_by = self;
}

void hp_self_files_close(void)
{
    for (int i = 0; i < HP_SELF_FILES; i++)
        hp_kernel_file_close(&kept[i]);
}

/* Plain system calls, since libc's would let a thread be cancelled. */
ssize_t hp_self_file_read_at(hp_self_file which, char *text, size_t size, off_t offset)
{
    int fd = kept[which].fd;
    if (kept_by == getpid() && hp_kernel_file_is_at(&kept[which], fd)) {
        ssize_t length = syscall(SYS_pread64, fd, text, size, offset);
        if (hp_kernel_file_is_at(&kept[which], fd)) /* the guard may have closed it meanwhile */
            return length;
    }
    if ((fd = (int)syscall(SYS_openat, AT_FDCWD, files[which].path, O_RDONLY | O_CLOEXEC)) < 0)
        return -1;
    ssize_t length = syscall(SYS_pread64, fd, text, size, offset);
    syscall(SYS_close, fd);
    return length;
}
