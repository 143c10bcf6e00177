#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int hp_open_aside(int folder, const char *path, int flags)
{
    int low;
    do
        low = openat(folder, path, flags | O_CLOEXEC, 0600);
    while (low < 0 && errno == EINTR);
    int high = low < 0 || low >= HP_LOWEST_DESCRIPTOR ? -1 : fcntl(low, F_DUPFD_CLOEXEC, HP_LOWEST_DESCRIPTOR);
    if (high < 0)
        return low;
    close(low);
    return high;
}
