#include "recorder/layout.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "format/table.h"
#include "os/memory.h"
#include "sampler/lock.h"
#include "service/child.h"

/* Less than the first is what any child copies by merely running. */
#define FIRST_STEP_BYTES (4 * HP_MIB)
#define STEP_BYTES HP_MIB
#define FILE_STEP_BYTES (HP_MIB / 4)
/* The rest after a survey is so many times its cost. It doubles with each one that finds little. */
#define LEAST_REST 16
#define MOST_REST 1024
#define MUCH_OF_INHERITED 64 /* one part in so many */
#define PATIENCE_NS (100 * HP_MILLISECOND)

static atomic_bool is_noted; /* the file has what the last look found */

/* The process that is using all below, or 0. Another's number was left by a fork, and counts as 0. */
static _Atomic pid_t user;
static hp_windows windows;
static struct {
    pid_t process;
    hp_sharing figures;
    uint64_t anonymous_bytes, faulted_bytes;
    struct {
        uint64_t anonymous_bytes, faulted_bytes, rest_until, rest;
    } surveyed;
} known;

static bool enter(void)
{
    pid_t self = getpid(), before = user;
    if (before == self || !atomic_compare_exchange_strong(&user, &before, self))
        return false;
    if (known.process != self) {
        uint64_t inherited = hp_child_birth.pid == self ? hp_child_inherited_bytes() : 0;
        windows.count = 0;
        memset(&known, 0, sizeof known);
        known.figures.inherited_bytes = known.surveyed.anonymous_bytes = inherited;
        known.process = self;
    }
    return true;
}

/* Brings the shared bytes up to date. Returns how many inherited ones have become this process's own. */
static uint64_t survey(void)
{
    hp_sharing *figures = &known.figures;
    hp_survey found = {0};
    bool is_first = known.surveyed.rest == 0;
    uint64_t before = is_first ? figures->inherited_bytes : figures->shared_bytes;
    if (is_first && hp_survey_first(&windows, known.anonymous_bytes, &found)) {
        figures->shared_bytes = Py_MIN(hp_excess(known.anonymous_bytes, found.own), before);
        return Py_MIN(before - figures->shared_bytes, found.own);
    }
    if (!is_first && windows.count > 0 && hp_survey_again(&windows, &found)) {
        figures->shared_bytes = hp_excess(before, found.own + found.gone);
        return Py_MIN(before, found.own);
    }
    uint64_t most = hp_most_shared_bytes();
    figures->shared_bytes = Py_MIN(Py_MIN(before, most), known.anonymous_bytes);
    return Py_MIN(before - figures->shared_bytes, known.anonymous_bytes - figures->shared_bytes);
}

static uint64_t faulted_bytes(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_minflt + usage.ru_majflt) * (uint64_t)getpagesize();
}

/* A page also becomes this process's own when the others write to it, free it or exit. That is no copy of its making:
 * each of those takes a page fault here, and leaves the first page with the parent. */
static void count_copies(void)
{
    uint64_t began = hp_read_clock(CLOCK_THREAD_CPUTIME_ID), own = survey();
    /* The program goes on copying meanwhile, so this is from before the last survey until after this one. */
    uint64_t faulted = faulted_bytes() - known.surveyed.faulted_bytes;
    uint64_t copied = getppid() == hp_child_birth.parent ? Py_MIN(own, faulted) : 0;
    bool is_much = copied >= known.figures.inherited_bytes / MUCH_OF_INHERITED;
    known.figures.copied_bytes += copied;
    known.surveyed.anonymous_bytes = known.anonymous_bytes;
    known.surveyed.faulted_bytes = known.faulted_bytes;
    known.surveyed.rest = is_much ? LEAST_REST : Py_MIN(Py_MAX(2 * known.surveyed.rest, LEAST_REST), MOST_REST);
    uint64_t cost = hp_read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
    known.surveyed.rest_until = hp_monotonic_ns() + cost * known.surveyed.rest;
}

/* Returns whether it made a survey. */
static bool look(bool may_rest)
{
    uint64_t faulted = faulted_bytes();
    hp_process_memory memory;
    bool has_changed = !may_rest || known.faulted_bytes == 0 || faulted >= known.faulted_bytes + FILE_STEP_BYTES;
    if (has_changed && hp_read_process_memory_once(&memory)) {
        known.figures.file_bytes = memory.files;
        known.anonymous_bytes = hp_excess(memory.resident, memory.files);
        known.faulted_bytes = faulted;
        is_noted = false;
    }
    if (known.figures.inherited_bytes == 0)
        return false;
    bool is_first = known.surveyed.rest == 0;
    if (is_first)
        known.figures.shared_bytes = Py_MIN(hp_excess(known.figures.inherited_bytes, faulted), known.anonymous_bytes);
    /* One fault may bring a huge page. */
    uint64_t change = known.faulted_bytes - known.surveyed.faulted_bytes +
                      hp_excess(known.anonymous_bytes, known.surveyed.anonymous_bytes);
    bool is_resting = may_rest && hp_monotonic_ns() < known.surveyed.rest_until;
    if (is_resting || change < (is_first ? FIRST_STEP_BYTES : STEP_BYTES))
        return false;
    count_copies();
    is_noted = false;
    return true;
}

bool hp_sharing_follow(void)
{
    if (!enter())
        return false;
    int saved_errno = errno;
    bool is_busy = look(true) || (known.surveyed.rest != 0 && hp_monotonic_ns() < known.surveyed.rest_until);
    bool is_fast = is_busy && known.surveyed.rest == LEAST_REST;
    user = 0;
    errno = saved_errno;
    return is_fast;
}

uint64_t hp_sharing_catch_up(void)
{
    int saved_errno = errno;
    bool has_entered;
    for (uint64_t deadline = hp_monotonic_ns() + PATIENCE_NS; !(has_entered = enter()) && hp_monotonic_ns() < deadline;)
        nanosleep(&(struct timespec){.tv_nsec = HP_MILLISECOND}, NULL);
    uint64_t copied = 0;
    if (has_entered) {
        look(false);
        copied = known.figures.copied_bytes;
        user = 0;
    }
    if (hp_lock_depth == 0) /* the watcher may not get to it: a kill often comes during the dump */
        hp_sharing_note();
    errno = saved_errno;
    return copied;
}

/* A small file takes only every so manieth window. Each keeps its place, so that a kill in the middle leaves a mix of
 * this look and the last. */
static void note_windows(volatile hp_sharing_note_slot *note, volatile uint64_t *rows, size_t capacity)
{
    uint32_t thinning = windows.count <= capacity ? 1 : (uint32_t)(windows.count * 5 / 4 / capacity + 1) | 1, count = 0;
    if (!hp_faults_allow((void *)rows, Py_MIN(windows.count, capacity) * sizeof *rows))
        return;
    for (uint32_t i = 0; i < windows.count && count < capacity; i++)
        if (windows.at[i].number % (windows.stride * thinning) == 0)
            rows[count++] = (uint64_t)windows.at[i].number << 32 | windows.at[i].pages.own;
    note->page_bytes = (uint32_t)getpagesize();
    note->stride = windows.stride * thinning;
    note->windows = count;
}

void hp_sharing_note_anew(void)
{
    is_noted = false;
}

void hp_sharing_note(void)
{
    if (!enter())
        return;
    hp_lock_tables();
    hp_recorder_file *file = hp_current_recorder();
    if (!is_noted && file != NULL && HP_CAN_TOUCH(file->notes)) {
        size_t capacity;
        uint64_t *rows = hp_recorder_windows(&capacity);
        if (windows.count > 0 && capacity > 0)
            note_windows(&file->notes.sharing, rows, capacity);
        file->notes.sharing.figures = known.figures;
        is_noted = true;
    }
    hp_unlock_tables();
    user = 0;
}

static void write_windows(hp_writer *writer)
{
    static const hp_column columns[] = {{"window", HP_DELTA}, {"pages", HP_VARINT}};
    static hp_table table; /* the snapshot's lock guards it */
    bool is_open = hp_table_open(&table, writer, "private_pages", columns, Py_ARRAY_LENGTH(columns));
    for (uint32_t i = 0; is_open && i < windows.count; i++) {
        hp_table_put_delta(&table, 0, windows.at[i].number);
        hp_table_put(&table, 1, windows.at[i].pages.own);
        hp_table_end_row(&table);
    }
    hp_table_close(&table);
}

static void write_record(hp_writer *writer)
{
    hp_record_begin(writer, "sharing");
    hp_put_map(writer, 6);
    hp_put_uint_field(writer, "file_bytes", known.figures.file_bytes);
    hp_put_uint_field(writer, "inherited_bytes", known.figures.inherited_bytes);
    hp_put_uint_field(writer, "shared_bytes", known.figures.shared_bytes);
    hp_put_uint_field(writer, "copied_bytes", known.figures.copied_bytes);
    hp_put_uint_field(writer, "page_bytes", (uint64_t)getpagesize());
    hp_put_uint_field(writer, "stride", windows.stride);
    hp_record_end(writer);
    if (windows.count > 0)
        write_windows(writer);
}

/* A snapshot's child is alone, and has the figures of the process that it was forked from. */
void hp_sharing_write(hp_writer *writer, pid_t process)
{
    if (getpid() != process) {
        if (known.process == process)
            write_record(writer);
    } else if (enter()) {
        write_record(writer);
        user = 0;
    }
}
