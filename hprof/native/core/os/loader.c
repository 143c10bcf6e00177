#include "os/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/self.h"
#include "os/threads.h"

#define NAP_NS 100000

static _Atomic int listings, forks; /* under way; each keeps the other from beginning */
static pthread_mutex_t *list_lock;  /* the loader's, if it was found */
static bool has_inherited_lock;     /* taken, from the parent of this process */
static HP_THREAD_LOCAL int own_listings;

/* glibc 2.35's _dl_find_object. It takes no lock, and knows a library only once that is relocated. */
typedef struct {
    uint64_t flags;
    void *start, *end;
    struct link_map *map;
    uintptr_t unwind_index;
    uint64_t rest[11];
} found_object;
static int (*find_object)(const void *address, found_object *found);

static char program_path[PATH_MAX];

__attribute__((constructor)) static void find_program(void)
{
    if (readlink("/proc/self/exe", program_path, sizeof program_path - 1) < 0)
        strcpy(program_path, "python");
}

const char *hp_program_path(void)
{
    return program_path;
}

const char *hp_library_path(const char *listed)
{
    return *listed ? listed : program_path;
}

uintptr_t hp_loader_address(void)
{
    return getauxval(AT_BASE);
}

static bool try_each_library(hp_library_visitor *visit, void *context)
{
    listings++;
    bool may_run = (forks == 0 || own_listings > 0) && !has_inherited_lock &&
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
    for (uint64_t start = hp_monotonic_ns(); !try_each_library(visit, context); hp_nap(NAP_NS))
        if (has_inherited_lock || hp_monotonic_ns() - start >= patience_ns)
            return false;
    return true;
}

typedef struct {
    uintptr_t address;
    hp_image *image;
    bool found;
} search;

static int read_if_it_holds(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    search *job = context;
    if (!hp_range_has(hp_library_range(library), job->address))
        return 0;
    job->found = hp_image_of(job->image, library);
    job->image->header = hp_library_range(library).start == library->dlpi_addr ? (void *)library->dlpi_addr : NULL;
    return 1;
}

bool hp_library_at(uintptr_t address, hp_image *image)
{
    if (find_object == NULL) {
        search job = {address, image, false};
        return hp_each_library(read_if_it_holds, &job, 0) && job.found;
    }
    found_object found;
    if (find_object((void *)address, &found) != 0 ||
        !hp_image_read(image, found.map->l_addr, found.map->l_name, found.map->l_ld))
        return false;
    image->header = (uintptr_t)found.start == image->bias ? found.start : NULL;
    image->unwind_index = found.unwind_index;
    return true;
}

bool hp_can_tell_if_relocated(void)
{
    return find_object != NULL;
}

bool hp_is_relocated(uintptr_t library_start)
{
    return find_object((void *)library_start, &(found_object){0}) == 0;
}

void hp_wait_for_dlopen(void)
{
    dladdr(program_path, &(Dl_info){0}); /* it takes the lock that dlopen holds throughout */
}

static void before_fork(void)
{
    forks++;
    for (uint64_t start = hp_monotonic_ns(); listings > 0 && hp_monotonic_ns() - start < HP_SECOND;)
        hp_nap(NAP_NS);
}

static void after_fork_in_parent(void)
{
    forks--;
}

static void after_fork_in_child(void)
{
    has_inherited_lock |= list_lock ? list_lock->__data.__lock != 0 : listings > 0 || _r_debug.r_state != RT_CONSISTENT;
    forks = listings = 0;
}

typedef struct {
    const char *start, *end;
    pthread_mutex_t *candidate;
} lock_search;

static int confirm_list_lock(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)library, (void)size;
    const lock_search *job = context;
    if (job->candidate->__data.__count == 2)
        list_lock = job->candidate;
    return 1;
}

/* During a visit, it is a recursive mutex in the loader's state that this thread owns. So is dlopen's, if a
 * constructor led here, but only the list's is taken again by a visit within the visit. */
static int find_list_lock(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)library, (void)size;
    lock_search *job = context;
    int self = hp_kernel_thread_id();
    for (const char *at = job->start; at + sizeof *list_lock <= job->end; at += _Alignof(pthread_mutex_t)) {
        pthread_mutex_t *lock = job->candidate = (pthread_mutex_t *)at;
        if (lock->__data.__owner == self && lock->__data.__count == 1 && lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            dl_iterate_phdr(confirm_list_lock, job);
    }
    return 1;
}

void hp_loader_prepare(void)
{
    *(void **)&find_object = dlsym(RTLD_DEFAULT, "_dl_find_object");
    const char *state = dlsym(RTLD_DEFAULT, "_rtld_global");
    const Elf64_Sym *symbol = NULL;
    if (state && dladdr1(state, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        dl_iterate_phdr(find_list_lock, &(lock_search){state, state + symbol->st_size, NULL});
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    dlerror();
}
