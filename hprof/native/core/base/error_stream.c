#include "base/error_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

/* Files are known by a fingerprint, which fits one atomic word and is never 0. To keep a duplicate open
 * instead would keep a pipe's reader from ever seeing its end. */
static _Atomic uint64_t error_stream;
/* The last other file that a redirect displaced. Code that captures stderr for a while puts it back. */
static _Atomic uint64_t displaced;

#define IS_OPEN 1
#define CLOSES_ON_EXEC 2 /* tells a new file from a deleted one whose inode it has got */

static uint64_t fingerprint(void)
{
    int saved_errno = errno, flags = fcntl(STDERR_FILENO, F_GETFD);
    struct stat status;
    uint64_t found = 0;
    if (flags >= 0 && fstat(STDERR_FILENO, &status) == 0)
        found = (status.st_dev * 0x9e3779b97f4a7c15 + status.st_ino) << 2 | IS_OPEN |
                (flags & FD_CLOEXEC ? CLOSES_ON_EXEC : 0);
    errno = saved_errno;
    return found;
}

void hp_stderr_adopt(bool had_one)
{
    uint64_t found = fingerprint();
    error_stream = had_one && !(found & CLOSES_ON_EXEC) ? found : 0;
}

void hp_stderr_before_redirect(void)
{
    uint64_t found = fingerprint();
    if (found != 0 && found != error_stream)
        displaced = found | CLOSES_ON_EXEC;
}

void hp_stderr_after_redirect(void)
{
    uint64_t found = fingerprint();
    error_stream = (found | CLOSES_ON_EXEC) == displaced ? 0 : found;
}

bool hp_has_stderr(void)
{
    uint64_t found = fingerprint();
    return found != 0 && found == error_stream;
}
