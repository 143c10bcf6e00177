/* Preloaded, this stands in front of both of libc's names for mmap, with a function for each. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *wish, size_t size, int protection, int flags, int fd, off_t offset)
{
    return (void *)syscall(SYS_mmap, wish, size, protection, flags, fd, offset);
}

void *mmap64(void *wish, size_t size, int protection, int flags, int fd, off64_t offset)
{
    return (void *)syscall(SYS_mmap, wish, size, protection, flags, fd, offset);
}
