#include "sampler/stores.h"

#include "base/clock.h"
#include "compat/shared_tables.h"
#include "sampler/capture.h"
#include "sampler/countdown.h"
#include "sampler/followed.h"
#include "sampler/heat.h"
#include "sampler/lock.h"
#include "sampler/tree.h"

/* A dict whose entries come and go is resized without growing. After so many such resizes only a few are noted,
 * and a small dict has too many to be followed at all. */
#define MOST_STALLS 8
#define LEAST_BYTES_IF_BUSY (32 * 1024)
/* Imports fill many small tables, each under a stack that is new and so slow to take. */
#define LEAST_BYTES_IF_IMPORTING (16 * 1024)
#define FEWEST_FRAMES 4
/* The address under which a table waits during its realloc, when its own may get a new owner at any moment. */
#define WAITING(address) ((uintptr_t)(address) | 1)

/* A dict or a set is resized by a malloc, and then a free of the old table, with no request in between. */
static HP_THREAD_LOCAL struct {
    void *block;
    size_t size;
    const void *instruction;
    uint64_t countdown;
} newest;

static inline const _Py_CODEUNIT *instruction_of(PyThreadState *thread)
{
    _PyInterpreterFrame *frame = thread ? hp_innermost_frame(thread) : NULL;
    return frame ? hp_running_instruction(frame) : NULL;
}

static bool may_store(const _Py_CODEUNIT *instruction)
{
    return instruction != NULL && hp_own_code == 0 && (hp_is_sampling() || hp_is_tracking) &&
           !hp_instruction_only_builds(instruction);
}

/* The samples need the tree more. Short stacks are far fewer, so past its share a growth gets one of those. */
static hp_stack_id stack_of_growth(PyThreadState *thread)
{
    static size_t added;
    size_t before = hp_nodes.count;
    added = Py_MIN(added, before); /* the tree may have been cleared */
    int depth = added < HP_NODES_FOR_SAMPLING / 8 ? HP_PROGRESS_FRAMES : FEWEST_FRAMES;
    hp_stack_id stack = hp_capture(thread, Py_MIN(hp_stack_depth, depth), NULL, 0);
    added += hp_nodes.count - before;
    return stack;
}

/* False if it is the work of the same call as the one before. */
static bool add_growth(hp_followed *table, PyThreadState *thread, size_t entries)
{
    hp_progress progress;
    hp_read_progress(thread, &progress);
    unsigned frames_that_ran = table->count ? hp_frames_that_ran(&table->progress, &progress) : 0;
    if (table->count != 0 && frames_that_ran == 0)
        return false;
    if (table->count == HP_GROWTHS_KEPT)
        memmove(table->growths, table->growths + 1, --table->count * sizeof *table->growths);
    table->progress = progress;
    table->growths[table->count++] = (hp_growth){
        .time_ns = table->changed_ns = hp_unix_ns(),
        .stack = stack_of_growth(thread),
        .entries = (uint32_t)Py_MIN(entries, UINT32_MAX),
        .frames_that_ran = (uint8_t)frames_that_ran,
    };
    return true;
}

/* `old` is the table that a dict has outgrown. */
static void check_last_cause(hp_followed *table, PyDictKeysObject *old)
{
    if (table->has_cause) {
        hp_growth *last = &table->growths[table->count - 1];
        last->was_undone = !hp_dict_table_has_entry(old, last->entries);
    }
}

/* Steps of less than a sixteenth are no container's, and there might be no end of them. */
static bool is_growth(const hp_followed *table, size_t size)
{
    return size > table->size + table->size / 16;
}

/* False unless `block` is the next table of a shared container that is followed. */
static bool follow_shared(PyThreadState *thread, void *block, size_t size)
{
    hp_full_container full = hp_full_shared_container(thread);
    hp_followed *table = full.table ? hp_followed_at((uintptr_t)full.table) : NULL;
    if (table == NULL || !is_growth(table, size) ||
        !(full.is_dict ? hp_is_dict_table_size(size) : hp_is_size_of_list_from_malloc(size)))
        return false;
    if (full.is_dict)
        check_last_cause(table, full.table);
    table->has_cause = add_growth(table, thread, full.entries) && full.is_dict;
    table->size = size;
    hp_followed_move(table, (uintptr_t)block);
    return true;
}

/* Most tables never grow, so a new one costs no stack. A deque's block is a growth in itself. A block that shared
 * the filter's slot with NULL would slow down every list's first realloc. */
__attribute__((noinline)) static void *begin_to_follow(void *block, size_t size, bool is_from_realloc)
{
    PyThreadState *thread = hp_own_thread_state(true);
    if (hp_lock_depth != 0 || !may_store(instruction_of(thread)) || hp_filter_slot((uintptr_t)block) == 0)
        return block;
    if (size < LEAST_BYTES_IF_IMPORTING && size != HP_DEQUE_BLOCK_BYTES && hp_is_importing(thread))
        return block;
    hp_lock_tables();
    uint64_t now_ns = hp_read_clock(CLOCK_REALTIME_COARSE);
    hp_heat_cool_if_due(now_ns);
    bool is_known = HP_IS_FREE_THREADED && follow_shared(thread, block, size);
    hp_followed *table = is_known ? NULL : hp_follow((uintptr_t)block, size, now_ns);
    if (table != NULL)
        table->is_from_realloc = is_from_realloc;
    if (table != NULL && size == HP_DEQUE_BLOCK_BYTES)
        add_growth(table, thread, 0);
    hp_unlock_tables();
    return block;
}

void *hp_note_new_table(void *block, size_t size)
{
    const void *instruction = instruction_of(hp_own_thread_state(true));
    if (size == HP_DEQUE_BLOCK_BYTES)
        return hp_unlikely(hp_heat_allows(instruction, 0, 4)) ? begin_to_follow(block, size, false) : block;
    newest.block = block;
    newest.size = size;
    newest.instruction = instruction;
    newest.countdown = hp_countdown;
    /* A shared list is followed only through sizes that are all allowed, so each has a count of its own. */
    unsigned step = hp_is_size_of_list_from_malloc(size) ? (unsigned)size : hp_octave(size);
    return hp_unlikely(hp_heat_allows(instruction, step, 1)) ? begin_to_follow(block, size, false) : block;
}

void *hp_note_list_table(void *block, size_t size)
{
    const void *instruction = instruction_of(hp_own_thread_state(true));
    return hp_unlikely(hp_heat_allows(instruction, hp_octave(size), 1)) ? begin_to_follow(block, size, true) : block;
}

/* These three are false if the table is not to be followed to `newest`. */
static bool follow_dict(hp_followed *table, PyThreadState *thread, PyDictKeysObject *old)
{
    if (!hp_is_dict_table_size(newest.size) || !hp_dict_table_was_outgrown(old, table->size))
        return false;
    check_last_cause(table, old);
    table->stalls = newest.size > table->size ? 0 : (uint8_t)Py_MIN(table->stalls + 1, MOST_STALLS);
    /* hp_note_new_table has followed the new table by itself if it was due. */
    bool is_noted = table->stalls < MOST_STALLS || hp_followed_at((uintptr_t)newest.block) != NULL;
    table->has_cause = is_noted && add_growth(table, thread, hp_entries_in_new_dict_table(newest.block));
    return is_noted || newest.size >= LEAST_BYTES_IF_BUSY;
}

/* A set is resized when three fifths of its slots are used. */
static bool follow_set(hp_followed *table, PyThreadState *thread, const setentry *old)
{
    if (newest.size & (newest.size - 1) || newest.size <= table->size || !hp_set_table_was_outgrown(old, table->size))
        return false;
    add_growth(table, thread, table->size / sizeof *old * 3 / 5);
    return true;
}

static bool follow_list(hp_followed *table, PyThreadState *thread)
{
    if (!hp_is_size_of_list_from_malloc(newest.size) || !is_growth(table, newest.size))
        return false;
    add_growth(table, thread, (table->size - HP_LIST_HEADER_BYTES) / sizeof(PyObject *));
    return true;
}

/* greenlet frees its copy of a stack, which it got from realloc, while the thread's frames are overwritten. */
static bool follow_to_newest(hp_followed *table, void *old)
{
    if (table->is_from_realloc || newest.block == NULL || newest.block == old || newest.countdown != hp_countdown)
        return false;
    PyThreadState *thread = hp_own_thread_state(true); /* a followed block is only freed with the GIL */
    if (newest.instruction != instruction_of(thread) || !may_store(newest.instruction))
        return false;
    if (hp_is_dict_table_size(table->size))
        return follow_dict(table, thread, old);
    if (hp_is_size_of_list_from_malloc(table->size))
        return follow_list(table, thread);
    return (table->size & (table->size - 1)) == 0 && follow_set(table, thread, old);
}

void hp_table_is_freed(void *block)
{
    if (hp_lock_depth != 0)
        return;
    hp_lock_tables();
    hp_followed *table = hp_followed_at((uintptr_t)block);
    if (table != NULL && follow_to_newest(table, block)) {
        table->size = newest.size;
        hp_followed_move(table, (uintptr_t)newest.block);
        newest.block = NULL;
    } else if (table != NULL) {
        hp_unfollow(table);
    }
    hp_unlock_tables();
}

bool hp_table_resize_begin(void *old)
{
    if (hp_lock_depth != 0)
        return false;
    hp_lock_tables();
    hp_followed *table = hp_followed_at((uintptr_t)old);
    if (table != NULL)
        hp_followed_move(table, WAITING(old));
    hp_unlock_tables();
    return table != NULL;
}

/* A list that shrinks has lost half of its entries, and what stored them is no longer of interest. */
void hp_table_resize_end(void *old, void *block, size_t size)
{
    hp_lock_tables();
    PyThreadState *thread = hp_own_thread_state(true);
    hp_followed *table = hp_followed_at(WAITING(old));
    if (table != NULL && block == NULL) {
        hp_followed_move(table, (uintptr_t)old);
    } else if (table != NULL && size % 32 == 0 && is_growth(table, size) && may_store(instruction_of(thread))) {
        add_growth(table, thread, table->size / sizeof(PyObject *));
        table->size = size;
        table->has_cause = false;
        table->is_from_realloc = true;
        hp_followed_move(table, (uintptr_t)block);
    } else if (table != NULL) {
        hp_unfollow(table);
    }
    hp_unlock_tables();
}
