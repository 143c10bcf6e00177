/* An extension that gives a large block of PyMem_Malloc's to libc's free, which works without a profiler. */
#include <Python.h>
#include <sys/mman.h>

#define MIB ((size_t)1 << 20)

/* A shorter block takes the first one's address, and is then freed as a set's table is when the set grows.
 * Returns whether the address was the same. */
int replace_with_shorter(void)
{
    char *first = PyMem_Malloc(256 * MIB);
    uintptr_t address = (uintptr_t)first, page = (uintptr_t)sysconf(_SC_PAGESIZE);
    free(first);
    uintptr_t rest = (address & ~(page - 1)) + 128 * MIB + page;
    mmap((void *)rest, 128 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    char *shorter = PyMem_Malloc(128 * MIB + 64);
    int is_same = (uintptr_t)shorter == address;
    void *larger = PyMem_Malloc(512 * MIB);
    PyMem_Free(shorter);
    PyMem_Free(larger);
    return is_same;
}
