/* A hook on pthread_create. libc maps a thread's stack by a call that no hook on mmap sees. */
#include <errno.h>
#include <pthread.h>

#include "interpose/imports.h"
#include "sampler/countdown.h"
#include "service/plugin_threads.h"

static hp_thread_maker *real_pthread_create;

/* Attributes that name no size give the default one. */
static size_t stack_size_of(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &size);
    pthread_attr_destroy(&defaults);
    return size;
}

/* The result is EAGAIN for too many threads as for too little memory. Only errno tells the two apart. */
static int hook_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                               void *argument)
{
    int saved_errno = errno;
    errno = 0;
    int error = hp_make_thread(real_pthread_create, thread, attributes, run, argument);
    if (error != 0 && errno == ENOMEM)
        hp_request_failed(stack_size_of(attributes));
    if (errno == 0)
        errno = saved_errno;
    return error;
}

const hp_import hp_thread_imports[] = {
    HP_IMPORT("pthread_create", HP_PROCESS, pthread_create),
    {0},
};
