#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

int hp_move_aside(int low)
{
    if (low < 0 || low >= HP_LOWEST_DESCRIPTOR)
        return low;
    int moved = fcntl(low, F_DUPFD_CLOEXEC, HP_LOWEST_DESCRIPTOR);
    if (moved < 0 && low > STDERR_FILENO)
        return low;
    if (moved < 0)
        moved = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* a hook must be no cancellation point */
    close(low);
    pthread_setcancelstate(cancel_state, NULL);
    if (moved < 0)
        errno = EMFILE;
    return moved;
}

int hp_open_aside(int folder, const char *path, int flags)
{
    int descriptor;
    do
        descriptor = openat(folder, path, flags | O_CLOEXEC, 0600);
    while (descriptor < 0 && errno == EINTR);
    return hp_move_aside(descriptor);
}
