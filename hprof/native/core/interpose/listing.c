#include "interpose/listing.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/self.h"

static _Atomic int listings, forks; /* under way; each keeps the other from beginning */
static pthread_mutex_t *list_lock;  /* the loader's, if it was found */
static bool is_stuck;               /* this process inherited the lock */
static HP_THREAD_LOCAL int own_listings;

static void nap(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
}

static bool try_each_library(hp_library_visitor *visit, void *context)
{
    listings++;
    bool may_run = (forks == 0 || own_listings > 0) && !is_stuck &&
                   (list_lock == NULL || pthread_mutex_trylock(list_lock) == 0);
    if (may_run) {
        own_listings++;
        dl_iterate_phdr(visit, context);
        own_listings--;
        if (list_lock != NULL)
            pthread_mutex_unlock(list_lock);
    }
    listings--;
    return may_run;
}

bool hp_each_library(hp_library_visitor *visit, void *context, uint64_t patience_ns)
{
    for (uint64_t start = hp_monotonic_ns(); !try_each_library(visit, context); nap())
        if (is_stuck || hp_monotonic_ns() - start >= patience_ns)
            return false;
    return true;
}

static void before_fork(void)
{
    forks++;
    for (uint64_t start = hp_monotonic_ns(); listings > 0 && hp_monotonic_ns() - start < HP_SECOND;)
        nap();
}

static void after_fork_in_parent(void)
{
    forks--;
}

static void after_fork_in_child(void)
{
    is_stuck |= list_lock ? list_lock->__data.__lock != 0 : listings > 0 || _r_debug.r_state != RT_CONSISTENT;
    forks = listings = 0;
}

typedef struct {
    const char *start, *end;
} loader_state;

/* During a visit, it is the one recursive mutex in the loader's state that this thread owns. */
static int find_list_lock(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)library, (void)size;
    const loader_state *state = context;
    int self = (int)syscall(SYS_gettid);
    for (const char *at = state->start; at + sizeof *list_lock <= state->end; at += _Alignof(pthread_mutex_t)) {
        pthread_mutex_t *lock = (pthread_mutex_t *)at;
        if (lock->__data.__owner == self && lock->__data.__count == 1 && lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            list_lock = lock;
    }
    return 1;
}

void hp_listing_prepare(void)
{
    const char *state = dlsym(RTLD_DEFAULT, "_rtld_global");
    const Elf64_Sym *symbol = NULL;
    if (state && dladdr1(state, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        dl_iterate_phdr(find_list_lock, &(loader_state){state, state + symbol->st_size});
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
