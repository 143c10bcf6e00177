/* Maps the file, and keeps all but its log current. No descriptor stays open, since programs
 * close those that they don't know: the mapping alone holds the file, and the lock on it. */
#include "recorder/recorder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/sizes.h"
#include "base/usage.h"
#include "os/disk.h"
#include "os/memory.h"
#include "recorder/faults.h"
#include "recorder/file.h"
#include "recorder/layout.h"
#include "sampler/callbacks.h"
#include "sampler/capture.h"
#include "sampler/control.h"
#include "sampler/lock.h"
#include "sampler/peak.h"
#include "service/child.h"
#include "service/service.h"

#define TICK_NS (250 * HP_MILLISECOND)
#define COPYING_TICK_NS (50 * HP_MILLISECOND)

/* A child has no such mapping. This is in a page that the kernel wipes for a child, however it was made;
 * the fork handler does the same where the kernel can't. */
static struct {
    hp_recorder_file *file;
    size_t size;
    pid_t owner;
    uint64_t peak_rss_bytes; /* that the file has */
} *opened;

hp_recorder_file *hp_current_recorder(void)
{
    return opened ? opened->file : NULL;
}

/* In a child, lets go of the parent's file. In the process that opened it, does nothing. */
static void leave_to_parent(void)
{
    if (opened != NULL && opened->owner != getpid()) {
        opened->file = NULL;
        hp_faults_guard(NULL, 0);
    }
}

void hp_recorder_close(void)
{
    hp_recorder_file *file = hp_current_recorder();
    if (file == NULL)
        return;
    if (HP_CAN_TOUCH(file->header))
        file->header.is_closed = true;
    opened->file = NULL;
    hp_faults_guard(NULL, 0);
    munmap(file, opened->size);
}

static void close_for_exit(int exit_status, uint8_t oom_kill)
{
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL && HP_CAN_TOUCH(file->notes)) {
        file->notes.ending.number = (uint8_t)exit_status;
        file->notes.ending.kind = HP_ENDED_BY_EXIT;
        file->notes.ending.oom_kill = oom_kill;
        file->notes.ending.time_ns = hp_unix_ns();
    }
    hp_recorder_close();
}

void hp_recorder_close_for_exit(int exit_status)
{
    close_for_exit(exit_status, 0);
}

void hp_recorder_close_for_memory(int exit_status)
{
    close_for_exit(exit_status, HP_ENDED_FOR_MEMORY);
}

static void copy_peak_rss(void)
{
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL && opened->peak_rss_bytes != hp_peak.rss_bytes && HP_CAN_TOUCH(file->notes)) {
        file->notes.peak_rss_time_ns = hp_peak.rss_time_ns;
        atomic_signal_fence(memory_order_seq_cst);
        file->notes.peak_rss_bytes = opened->peak_rss_bytes = hp_peak.rss_bytes;
    }
}

static void copy_site(hp_site *site)
{
    copy_peak_rss();
    hp_log_copy_site(site);
}

/* A point without a time is not read. */
static void copy_timeline(size_t first_changed)
{
    copy_peak_rss();
    hp_recorder_file *file = hp_current_recorder();
    if (file == NULL || !HP_CAN_TOUCH(file->header) ||
        !hp_faults_allow(file->timeline + first_changed,
                         (hp_timeline.count - first_changed) * sizeof(hp_point)))
        return;
    for (size_t i = first_changed; i < hp_timeline.count; i++) {
        volatile hp_point *copy = &file->timeline[i];
        hp_point point = hp_timeline.at[i].memory;
        copy->time_ns = 0;
        copy->rss_bytes = point.rss_bytes;
        copy->used_bytes = point.used_bytes;
        copy->limit_bytes = point.limit_bytes;
        copy->live_bytes = point.live_bytes;
        copy->time_ns = point.time_ns;
    }
    atomic_store_explicit(&file->header.points, hp_timeline.count, memory_order_release);
}

/* Counters are only added at the head of their list, so one's distance from the tail is its slot for good. */
static void copy_counters(hp_recorder_file *file)
{
    hp_counter *first = hp_first_counter();
    size_t slot = 0;
    for (hp_counter *counter = first; counter; counter = counter->next)
        slot++;
    for (hp_counter *counter = first; counter; counter = counter->next) {
        if (--slot >= Py_ARRAY_LENGTH(file->counters))
            continue;
        hp_recorded_counter *copy = &file->counters[slot];
        copy->value = counter->value;
        if (copy->name[0] == 0 && counter->name[0] != 0) {
            memcpy(copy->name + 1, counter->name + 1, strnlen(counter->name + 1, sizeof copy->name - 2));
            atomic_signal_fence(memory_order_seq_cst);
            copy->name[0] = counter->name[0];
        }
    }
}

/* As with the timeline, a row without a time is not read. */
static void copy_collections(hp_recorder_file *file)
{
    size_t count = Py_MIN(hp_collections.count, Py_ARRAY_LENGTH(file->collections));
    if (count == 0 || !HP_CAN_TOUCH(file->collections))
        return;
    for (size_t i = 0; i < count; i++) {
        volatile hp_collection *copy = &file->collections[i];
        hp_collection collection = hp_collections.at[hp_collections.count - count + i];
        copy->time_ns = 0;
        copy->generation = collection.generation;
        copy->collected = collection.collected;
        copy->duration_ns = collection.duration_ns;
        copy->time_ns = collection.time_ns;
    }
}

static void refresh(hp_recorder_file *file, const char *limit_kind)
{
    if (!HP_CAN_TOUCH(file->header) || !HP_CAN_TOUCH(file->counters))
        return;
    file->header.time_ns = hp_unix_ns();
    file->header.interval = hp_sampling.last_interval;
    file->header.stack_depth = (uint64_t)hp_stack_depth;
    file->header.native = hp_sampling.native;
    file->header.tracking = hp_is_tracking;
    strncpy(file->header.limit_kind, limit_kind ? limit_kind : "", sizeof file->header.limit_kind - 1);
    hp_tables_publish_counts();
    copy_counters(file);
    copy_collections(file);
    hp_log_catch_up(file);
}

/* Without the lock. A program can fill memory between two ticks, so the timeline also gets a point whenever
 * the live bytes pass a mark. */
static void measure(void)
{
    int saved_errno = errno;
    hp_lock_tables();
    bool is_open = hp_current_recorder() != NULL;
    hp_live_bytes_mark = hp_live_bytes + Py_MAX(hp_live_bytes / 32, HP_RECORDER_LEAST_GROWTH);
    hp_unlock_tables();
    hp_process_memory memory;
    if (is_open && hp_read_process_memory_once(&memory) && memory.resident != 0) {
        hp_usage usage = hp_current_usage();
        uint64_t rss = memory.resident, growth = hp_excess(rss, usage.rss_bytes);
        hp_timeline_add(rss, usage.limit_bytes ? usage.used_bytes + growth : rss, usage.limit_bytes);
    }
    errno = saved_errno;
}

static void note_growth(void)
{
    hp_recorder_grew();
    measure();
}

__attribute__((constructor)) static void observe_tables(void)
{
    hp_register_table_observer((hp_table_observer){
        .site_changed = copy_site,
        .portion_changed = hp_log_copy_portion,
        .timeline_changed = copy_timeline,
        .before_clear = hp_recorder_close,
        .may_have_forked = leave_to_parent,
        .passed_mark = note_growth,
    });
}

/* The guard adds to the timeline when it is on; this fills the gaps. */
static bool keep_current(void)
{
    const char *limit_kind = hp_current_usage().limit_kind;
    hp_lock_tables();
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL)
        refresh(file, limit_kind);
    bool is_stale =
        hp_timeline.count == 0 || hp_unix_ns() - hp_timeline.at[hp_timeline.count - 1].memory.time_ns >= TICK_NS;
    hp_unlock_tables();
    if (is_stale && file != NULL)
        measure();
    return file != NULL;
}

uint64_t hp_recorder_tick(void)
{
    if (!keep_current())
        return TICK_NS;
    bool is_copying = hp_sharing_follow();
    hp_sharing_note();
    return is_copying ? COPYING_TICK_NS : TICK_NS;
}

static size_t window_capacity_of(size_t file_size)
{
    return hp_child_birth.pid == getpid() ? Py_MIN(file_size / 16 / sizeof(uint64_t), HP_MOST_WINDOWS) : 0;
}

static size_t log_capacity_of(size_t file_size)
{
    return (file_size - sizeof(hp_recorder_file) - window_capacity_of(file_size) * sizeof(uint64_t)) / 16 * 8;
}

uint64_t *hp_recorder_windows(size_t *capacity)
{
    *capacity = window_capacity_of(opened->size);
    return (uint64_t *)(opened->file->logs + 2 * log_capacity_of(opened->size));
}

static bool note_inode(int descriptor)
{
    struct stat status;
    uint64_t inode = fstat(descriptor, &status) == 0 ? status.st_ino : 0;
    return pwrite(descriptor, &inode, sizeof inode, offsetof(hp_recorder_file, notes.inode)) == sizeof inode;
}

/* The header goes in first, so that the file is readable from then on. Returns NULL with errno set. */
static hp_recorder_file *map_file(int descriptor, size_t size, const void *facts, size_t facts_size)
{
    hp_overwrite_in_place(descriptor); /* so that no more space is needed later */
    hp_recorder_header header = {
        .log_capacity = log_capacity_of(size), .facts = 2 * facts_size, .time_ns = hp_unix_ns()};
    memcpy(header.magic, HP_RECORDER_MAGIC, sizeof header.magic);
    errno = ENOSPC; /* for a short write */
    if (pwritev(descriptor, (struct iovec[]){{&header, sizeof header}, {(void *)facts, facts_size}}, 2, 0) !=
            (ssize_t)(sizeof header + facts_size) ||
        !note_inode(descriptor))
        return NULL;
    while ((errno = posix_fallocate(descriptor, 0, (off_t)size)) == EINTR) {
    }
    void *mapping = errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    madvise(mapping, size, MADV_DONTFORK);
    madvise(mapping, size, MADV_RANDOM); /* reading ahead would make all of it resident */
    return mapping;
}

int hp_recorder_open(int descriptor, size_t size, const void *facts, size_t facts_size)
{
    if (opened == NULL) {
        hp_lock_tables();
        opened = hp_pages_map(sizeof *opened);
        hp_unlock_tables();
        if (opened == NULL)
            return ENOMEM;
        madvise(opened, sizeof *opened, MADV_WIPEONFORK);
    }
    hp_recorder_file *file = map_file(descriptor, size, facts, facts_size);
    if (file == NULL)
        return errno;
    hp_lock_tables();
    hp_recorder_close();
    hp_faults_guard(file, size);
    opened->file = file;
    opened->size = size;
    opened->owner = getpid();
    opened->peak_rss_bytes = 0;
    hp_log_begin(file, log_capacity_of(size));
    copy_timeline(0);
    hp_unlock_tables();
    measure();
    keep_current();
    hp_sharing_note_anew();
    return 0;
}

void hp_recorder_replace_facts(const void *facts, size_t size)
{
    hp_lock_tables();
    hp_recorder_file *file = hp_current_recorder();
    if (file != NULL && HP_CAN_TOUCH(file->header) && HP_CAN_TOUCH(file->facts)) {
        uint64_t other = ~file->header.facts & 1;
        memcpy(file->facts[other], facts, size);
        atomic_store_explicit(&file->header.facts, 2 * (uint64_t)size + other, memory_order_release);
    }
    hp_unlock_tables();
}

int hp_recorder_add_to(PyObject *module)
{
    return PyModule_AddFunctions(module, hp_recorder_file_methods);
}
