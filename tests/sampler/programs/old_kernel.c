/* Preloaded, this answers as Linux did before it knew MADV_POPULATE_WRITE. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int madvise(void *start, size_t size, int advice)
{
    if (advice != 23)
        return (int)syscall(SYS_madvise, start, size, advice);
    errno = EINVAL;
    return -1;
}
