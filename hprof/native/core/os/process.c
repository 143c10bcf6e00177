#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

bool hp_process_exists(uint64_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%llu", (unsigned long long)pid);
    return access(path, F_OK) == 0;
}

pid_t hp_fork_unseen(int (*run)(void *context), void *stack_end, void *context)
{
    return clone(run, stack_end, 0, context); /* with no exit signal */
}

pid_t hp_wait_for_unseen(pid_t child, int *status, int flags)
{
    return waitpid(child, status, flags | __WCLONE);
}

void hp_close_all_but(int kept)
{
#ifdef SYS_close_range
    if ((kept == 0 || syscall(SYS_close_range, 0, kept - 1, 0) == 0) && syscall(SYS_close_range, kept + 1, ~0u, 0) == 0)
        return;
#endif
    for (long fd = MIN(sysconf(_SC_OPEN_MAX), 65536); fd-- > 0;)
        if (fd != kept)
            close((int)fd);
}

void hp_offer_to_oom_killer(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        ssize_t unused = write(fd, "1000", 4);
        (void)unused;
        close(fd);
    }
}

static pid_t process; /* 0 unless memory is being read */
static bool is_call_refused; /* by a sandbox: /proc does the same, more slowly */
static int memory_file = -1;

bool hp_read_memory(void *into, const void *address, size_t size)
{
    if (process == 0)
        process = getpid();
    if (!is_call_refused) {
        struct iovec here = {into, size}, there = {(void *)address, size};
        ssize_t got = process_vm_readv(process, &here, 1, &there, 1, 0);
        if (got >= 0 || (errno != EPERM && errno != ENOSYS && errno != EACCES))
            return got == (ssize_t)size;
        is_call_refused = true;
    }
    if (memory_file < 0)
        memory_file = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    return pread(memory_file, into, size, (off_t)(uintptr_t)address) == (ssize_t)size;
}

void hp_end_reading_memory(void)
{
    if (memory_file >= 0)
        close(memory_file);
    memory_file = -1;
    process = 0;
}
