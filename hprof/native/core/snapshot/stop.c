/* Stops running threads in a signal handler. The signal is one that the program does not use, and it has
 * our handler only for the length of one snapshot. */
#include "snapshot/pause.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "service/service.h"

#define MAX_STOPPED 4096

static int stop_signal;
static _Atomic uint32_t must_wait;
static int stopped[MAX_STOPPED], stopped_count;

static void wait_for_release(int number)
{
    (void)number;
    int saved_errno = errno;
    while (must_wait)
        syscall(SYS_futex, &must_wait, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
    errno = saved_errno;
}

static bool borrow_signal(void)
{
    struct sigaction action = {.sa_handler = wait_for_release, .sa_flags = SA_RESTART | SA_ONSTACK}, old;
    sigfillset(&action.sa_mask);
    for (int number = SIGRTMAX - 3; stop_signal == 0 && number > SIGRTMIN; number--)
        if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL && sigaction(number, &action, NULL) == 0) {
            stop_signal = number;
            must_wait = 1;
        }
    return stop_signal != 0;
}

static bool is_asleep(int thread_id)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread_id);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    const char *end_of_name = size > 0 ? memrchr(text, ')', (size_t)size) : NULL;
    return end_of_name != NULL && end_of_name + 2 < text + size && end_of_name[2] == 'S';
}

static void stop(int thread_id)
{
    for (int i = 0; i < stopped_count; i++)
        if (stopped[i] == thread_id)
            return;
    if (stopped_count < MAX_STOPPED && !is_asleep(thread_id) && borrow_signal()) {
        stopped[stopped_count++] = thread_id;
        syscall(SYS_tgkill, getpid(), thread_id, stop_signal);
    }
}

static void stop_others(void)
{
    static _Alignas(struct dirent64) char entries[4096];
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC), caller = (int)syscall(SYS_gettid);
    for (long size; folder >= 0 && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (char *next = entries; next < entries + size; next += ((struct dirent64 *)next)->d_reclen) {
            int thread_id = atoi(next + offsetof(struct dirent64, d_name));
            if (thread_id > 0 && thread_id != caller && !hp_is_own_thread(thread_id))
                stop(thread_id);
        }
    if (folder >= 0)
        close(folder);
}

void hp_stop_threads(bool all)
{
    for (int i = 0; hp_stubborn_holder(i) != 0; i++)
        stop(hp_stubborn_holder(i));
    if (all)
        stop_others();
}

void hp_release_threads(void)
{
    if (stop_signal == 0)
        return;
    /* Ignoring a signal discards it where it is still pending; by default it would end the process. */
    sigaction(stop_signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(stop_signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    stop_signal = stopped_count = 0;
    must_wait = 0;
    syscall(SYS_futex, &must_wait, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}
