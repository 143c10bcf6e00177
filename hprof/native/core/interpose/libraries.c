#include "compat/python.h"

#include "interpose/libraries.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/pages.h"
#include "base/self.h"
#include "interpose/frames.h"
#include "interpose/imports.h"
#include "os/loader.h"
#include "sampler/callbacks.h"
#include "sampler/hooks.h"
#include "service/service.h"

#define TICK_NS (500 * HP_MILLISECOND)
#define PATIENCE_IN_HOOK_NS (100 * HP_MILLISECOND)
#define PATIENCE_WITHOUT_GIL_NS (2 * HP_SECOND)

typedef struct {
    hp_range range;
    uint32_t scan; /* the last one that saw it */
    char path[300]; /* a longer one is cut */
} known_library;

/* The lock that dl_iterate_phdr holds around its callbacks guards all this, and keeps libraries loaded. */
static struct {
    known_library *libraries; /* owned; in the loader's order */
    size_t count, capacity_bytes;
    uint32_t scan;
    unsigned users;                    /* as last served */
    unsigned long long loads, unloads; /* the loader's counts as last served */
} seen;

static _Atomic unsigned users;
static hp_library_listener *listener;

static HP_THREAD_LOCAL bool is_scanning;

bool hp_memory_is_patched(void)
{
    return users & HP_PATCH_MEMORY;
}

static unsigned families_for(unsigned wanting)
{
    return (wanting ? HP_LOADER_FAMILIES : 0) | (wanting & HP_PATCH_MEMORY ? HP_MEMORY_FAMILIES : 0) |
           (wanting & HP_FOLLOW_PROCESS ? HP_PROCESS_FAMILIES : 0);
}

unsigned hp_patched_families(void)
{
    return families_for(users);
}

static bool is_new(const char *path, hp_range range, size_t *cursor)
{
    const size_t longest = sizeof seen.libraries->path - 1;
    for (size_t i = *cursor; i < seen.count; i++) {
        if (seen.libraries[i].range.start == range.start && strncmp(seen.libraries[i].path, path, longest) == 0) {
            seen.libraries[i].scan = seen.scan;
            *cursor = i + 1;
            return false;
        }
    }
    if (seen.count == seen.capacity_bytes / sizeof(known_library)) {
        size_t bytes = seen.capacity_bytes * 2 + 4096;
        known_library *larger = hp_pages_resize(seen.libraries, seen.capacity_bytes, bytes);
        if (larger == NULL)
            return true;
        seen.libraries = larger;
        seen.capacity_bytes = bytes;
    }
    known_library *added = &seen.libraries[seen.count++];
    *added = (known_library){.range = range, .scan = seen.scan};
    memcpy(added->path, path, strnlen(path, longest));
    return true;
}

static void report(bool is_loaded, const char *path, hp_range range)
{
    listener(is_loaded, path, range.start, range.end - range.start);
}

static void forget_unseen(bool reports)
{
    size_t kept = 0;
    for (size_t i = 0; i < seen.count; i++) {
        const known_library *library = &seen.libraries[i];
        if (library->scan != seen.scan && reports)
            report(false, library->path, library->range);
        else if (library->scan == seen.scan && kept++ != i)
            seen.libraries[kept - 1] = *library;
    }
    seen.count = kept;
}

typedef struct {
    unsigned users;
    bool patches_all, reports_all, skipped_some;
    bool are_relocated; /* known for all of them, or else to be asked for each */
    size_t cursor;
} scan;

static int serve_library(struct dl_phdr_info *library, size_t Py_UNUSED(size), void *context)
{
    scan *job = context;
    hp_range range = hp_library_range(library);
    if (!job->are_relocated && !hp_is_relocated(range.start)) {
        job->skipped_some = true;
        return 0;
    }
    const char *path = hp_library_path(library->dlpi_name);
    bool came = is_new(path, range, &job->cursor);
    if (came || job->patches_all)
        hp_imports_patch(library, families_for(job->users));
    if ((came || job->reports_all) && job->users & HP_REPORT_LIBRARIES)
        report(true, path, range);
    return 0;
}

typedef struct {
    unsigned long long settled_loads; /* a count of loads that are all relocated, or 0 */
    bool must_settle;
} attempt;

/* Runs as the first callback, so that the loader's lock, which is recursive, is held throughout. */
static int serve_all(struct dl_phdr_info *first, size_t Py_UNUSED(size), void *context)
{
    attempt *try = context;
    scan job = {.users = users, .are_relocated = first->dlpi_adds == try->settled_loads};
    bool some_left = first->dlpi_subs != seen.unloads;
    if (job.users == seen.users && (job.users == 0 || (first->dlpi_adds == seen.loads && !some_left)))
        return 1;
    /* The loader lists a library before it relocates it, and a slot patched then would be spoilt. */
    if (!job.are_relocated && !hp_can_tell_if_relocated()) {
        *try = (attempt){first->dlpi_adds, true};
        return 1;
    }
    if (some_left)
        hp_frames_forget();
    /* After an unload and a load, a library that seems known may be a fresh copy. */
    job.patches_all = job.users != seen.users || (some_left && first->dlpi_adds != seen.loads);
    job.reports_all = job.users & ~seen.users & HP_REPORT_LIBRARIES;
    seen.scan++;
    dl_iterate_phdr(serve_library, &job);
    forget_unseen(job.users & seen.users & HP_REPORT_LIBRARIES);
    seen.users = job.users;
    seen.unloads = first->dlpi_subs;
    if (!job.skipped_some)
        seen.loads = first->dlpi_adds;
    return 1;
}

static void catch_up(uint64_t patience_ns)
{
    if (is_scanning)
        return;
    is_scanning = true;
    int saved_errno = errno;
    attempt try = {0};
    while (hp_each_library(serve_all, &try, patience_ns) && try.must_settle) {
        hp_wait_for_dlopen();
        try.must_settle = false;
    }
    errno = saved_errno;
    is_scanning = false;
}

void hp_libraries_catch_up(void)
{
    catch_up(PATIENCE_IN_HOOK_NS);
}

/* For libraries that libc loads itself, and those that were opened by name and never asked for a symbol. */
static uint64_t scan_for_libraries(void)
{
    catch_up(0);
    return TICK_NS;
}

static void prepare(void)
{
    hp_loader_prepare();
    hp_frames_prepare();
}

void hp_libraries_want(hp_library_user user, bool wanted)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (wanted == !!(users & user))
        return;
    users ^= user;
    if (hp_memory_is_patched())
        hp_hook_arenas();
    /* A thread that holds the loader's lock may be waiting for the GIL. */
    Py_BEGIN_ALLOW_THREADS
    hp_own_code++;
    pthread_once(&once, prepare);
    catch_up(PATIENCE_WITHOUT_GIL_NS);
    hp_own_code--;
    Py_END_ALLOW_THREADS
    /* Otherwise a scan waits for constructors, which the watcher has no time for. */
    if (users && hp_can_tell_if_relocated())
        hp_watcher_add(scan_for_libraries);
    else
        hp_watcher_remove(scan_for_libraries);
}

void hp_register_library_listener(hp_library_listener *function)
{
    listener = function;
}

static void patch_memory(bool wanted)
{
    hp_libraries_want(HP_PATCH_MEMORY, wanted);
}

__attribute__((constructor)) static void register_with_sampler(void)
{
    hp_register_native_switch(patch_memory);
}
