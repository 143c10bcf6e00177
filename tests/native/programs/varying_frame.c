/* Near the end of its stack, a thread allocates from a frame that was much larger the time before. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#define STACK_BYTES (1 << 20)

void *with_array(size_t length)
{
    volatile char array[length];
    array[0] = 1;
    return malloc((16 << 20) + array[0]);
}

void *large_then_small(void *unused)
{
    free(with_array(8000));
    return with_array(16);
}

void *run(void)
{
    char *stack = mmap(NULL, 2 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    pthread_t thread;
    void *block = NULL;
    if (pthread_create(&thread, &attributes, large_then_small, NULL) == 0)
        pthread_join(thread, &block);
    return block;
}
