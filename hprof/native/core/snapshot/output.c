#include "snapshot/output.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/pages.h"
#include "os/bare_thread.h"

#define BUFFER_BYTES (384 * 1024) /* two of them */

enum { WALKER, THREAD };

/* Whoever has the `turn` owns the rest. What the thread fails to write is left, for the walker to learn why. */
static struct {
    _Atomic uint32_t turn;
    int fd;
    const char *next;
    size_t left;
} handed;

/* The walker's own. `buffers` is NULL without a thread. */
static char *buffers, *filling;
static size_t filled;
static bool is_buffering;

static int write_in_turns(void *unused)
{
    (void)unused;
    for (;;) {
        while (handed.turn != THREAD)
            hp_bare_wait(&handed.turn, WALKER);
        for (long count; handed.left > 0 && (count = hp_bare_write(handed.fd, handed.next, handed.left)) > 0;)
            handed.next += count, handed.left -= (size_t)count;
        handed.turn = WALKER;
        hp_bare_wake(&handed.turn);
    }
    return 0;
}

void hp_output_start_thread(void)
{
    char *pages = hp_has_second_core() ? hp_pages_map(2 * BUFFER_BYTES) : NULL;
    if (pages != NULL && hp_start_bare_thread(write_in_turns))
        buffers = filling = pages;
    else
        hp_pages_unmap(pages, 2 * BUFFER_BYTES);
}

static int write_now(int fd, const char *next, size_t size)
{
    while (size > 0) {
        ssize_t count = write(fd, next, size);
        if (count >= 0)
            next += count, size -= (size_t)count;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

/* After an error nothing more is written, since it would follow a gap. */
static int await_thread(int fd)
{
    while (handed.turn != WALKER)
        hp_bare_wait(&handed.turn, THREAD);
    int error = write_now(fd, handed.next, handed.left);
    handed.left = 0;
    filled = error ? 0 : filled;
    return error;
}

static int hand_over(int fd)
{
    int error = await_thread(fd);
    if (error != 0)
        return error;
    handed.fd = fd, handed.next = filling, handed.left = filled;
    handed.turn = THREAD;
    hp_bare_wake(&handed.turn);
    filling = filling == buffers ? buffers + BUFFER_BYTES : buffers;
    filled = 0;
    return 0;
}

int hp_output_write(int fd, const void *bytes, size_t size)
{
    if (!is_buffering)
        return write_now(fd, bytes, size);
    int error = 0;
    for (const char *next = bytes; size > 0 && error == 0;) {
        size_t some = MIN(size, BUFFER_BYTES - filled);
        memcpy(filling + filled, next, some);
        filled += some, next += some, size -= some;
        if (filled == BUFFER_BYTES)
            error = hand_over(fd);
    }
    return error;
}

void hp_output_begin_buffering(void)
{
    is_buffering = buffers != NULL;
}

int hp_output_end_buffering(int fd)
{
    if (!is_buffering)
        return 0;
    int error = await_thread(fd);
    error = error ? error : write_now(fd, filling, filled);
    is_buffering = false;
    filled = 0;
    return error;
}
