/* Allocates and loads libraries without the GIL, and checks that every block keeps its contents. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *PyMem_RawRealloc(void *, size_t), PyMem_RawFree(void *);

typedef struct {
    unsigned char *at;
    size_t size;
} block;

static void *resize(int family, block old, size_t size)
{
    if (family == 0)
        return size ? realloc(old.at, size) : (free(old.at), NULL);
    if (family == 1)
        return size ? PyMem_RawRealloc(old.at, size) : (PyMem_RawFree(old.at), NULL);
    if (old.at == NULL)
        return size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : NULL;
    return size ? mremap(old.at, old.size, size, MREMAP_MAYMOVE) : (munmap(old.at, old.size), NULL);
}

/* Returns how many blocks were damaged. `families` is 2 for malloc and mmap, and 3 with Python's raw allocator. */
int shuffle(unsigned seed, int turns, int families)
{
    block blocks[24] = {0};
    int damaged = 0;
    for (int turn = 0; turn < turns + 24; turn++) {
        int i = turn < turns ? rand_r(&seed) % 24 : turn - turns, family = (int[]){0, 2, 1}[i % families];
        size_t size = turn >= turns || rand_r(&seed) % 3 == 0 ? 0 : 1 + rand_r(&seed) % (8 << rand_r(&seed) % 14);
        block old = blocks[i];
        damaged += old.at && (old.at[0] != i || old.at[old.size - 1] != i);
        blocks[i] = (block){resize(family, old, size), size};
        if (size) {
            damaged += old.at && blocks[i].at[0] != i;
            memset(blocks[i].at, i, size);
        }
    }
    return damaged;
}

static void *shuffle_once(void *seed)
{
    return (void *)(long)shuffle((unsigned)(long)seed, 100, 2);
}

int shuffle_on_a_new_thread(unsigned seed)
{
    pthread_t thread;
    void *damaged;
    return pthread_create(&thread, NULL, shuffle_once, (void *)(long)seed) || pthread_join(thread, &damaged) || damaged;
}

static void *shuffle_for_ever(void *unused)
{
    for (unsigned seed = 0; shuffle(seed, 100, 2) == 0; seed++)
        usleep(100);
    abort();
}

/* The thread outlives the interpreter. */
int leave_a_thread_running(void)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, shuffle_for_ever, NULL);
}

int shuffle_in_a_copy(const char *path, unsigned seed)
{
    void *copy = dlopen(path, seed % 2 ? RTLD_LAZY : RTLD_NOW);
    int (*function)(unsigned, int, int) = copy ? dlsym(copy, "shuffle") : NULL;
    return function == NULL || function(seed, 30, 2) || dlclose(copy);
}
