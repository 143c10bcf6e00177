/* As thread pools do, the fork handlers hold a mutex under which another thread allocates. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int is_working, is_forking;
static void *kept;

static void before_fork(void)
{
    is_forking = 1;
    pthread_mutex_lock(&mutex);
}

static void after_fork(void)
{
    free(kept);
    pthread_mutex_unlock(&mutex);
}

static void *work(void *unused)
{
    pthread_mutex_lock(&mutex);
    is_working = 1;
    while (!is_forking)
        usleep(1000);
    free(malloc(1 << 20));
    pthread_mutex_unlock(&mutex);
    return unused;
}

static void *churn(void *unused)
{
    for (;;)
        free(malloc(64 << 10));
    return unused;
}

/* `kept` is freed by the fork handlers. */
void begin_work(void)
{
    pthread_t thread;
    kept = malloc(1 << 20);
    is_working = is_forking = 0;
    pthread_create(&thread, NULL, work, NULL);
    pthread_detach(thread);
    while (!is_working)
        usleep(1000);
}

void begin_churn(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork);
}
