/* Measures how much of a thread's stack one call of an allocator uses, by what it overwrites. */
#include <pthread.h>
#include <string.h>

#define UNTOUCHED 0xA5

static _Alignas(4096) unsigned char stack[1 << 20];
static unsigned char *top;
static void *(*allocate)(size_t);

static void *run(void *size)
{
    top = __builtin_frame_address(0);
    return allocate((size_t)size);
}

long stack_use(void *(*allocator)(size_t), size_t size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    allocate = allocator;
    memset(stack, UNTOUCHED, sizeof stack);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    if (pthread_create(&thread, &attributes, run, (void *)size) != 0)
        return -1;
    pthread_join(thread, NULL);
    unsigned char *lowest = stack;
    while (*lowest == UNTOUCHED)
        lowest++;
    return top - lowest;
}
