/* The kernel is asked about one window of a reservation at a time, under the tables' lock. So no answer is applied
 * to a range that was unmapped meanwhile, and no thread waits for more than one answer. */
#include "sampler/reservations.h"

#include "base/clock.h"
#include "base/sizes.h"
#include "compat/running.h"
#include "os/page_states.h"
#include "sampler/blocks.h"
#include "sampler/capture.h"
#include "sampler/countdown.h"
#include "sampler/labels.h"
#include "sampler/lock.h"
#include "sampler/ranges.h"
#include "sampler/settle.h"
#include "sampler/sites.h"
#include "sampler/thread.h"

/* How many windows in which nothing was found so far one search looks at: 2 GiB, or 64 GiB. */
#define SWEPT_WINDOWS 128
#define THOROUGHLY_SWEPT_WINDOWS 4096
/* The kernel counts lazily freed pages in batches, so its figure lags by up to this much. */
#define LAZY_SLACK HP_MIB
#define LEAST_LAZY_BYTES (64 << 10)
/* In a reservation's value, beside the stack that mapped it. */
#define IS_SPARSE (UINT32_C(1) << 31)

atomic_bool hp_has_reservations, hp_has_lazily_freed;

static hp_range_set reservations;
static hp_range_set used; /* whole windows; every piece lies in one */
static hp_range_set lazy; /* given up with MADV_FREE, so their pages don't count */
static uintptr_t sweep_at;
static int sweeps_left;

static uintptr_t next_multiple(uintptr_t address, uintptr_t unit)
{
    return (address | (unit - 1)) + 1;
}

static size_t pages_in(uintptr_t bytes)
{
    return bytes >> __builtin_ctz((unsigned)getpagesize());
}

static void publish(void)
{
    hp_has_reservations = reservations.count != 0;
    hp_has_lazily_freed = lazy.count != 0;
}

#define EACH_CELL(cell, cell_end, range)                                                                     \
    for (uintptr_t cell = (range).start, cell_end;                                                           \
         cell_end = Py_MIN(next_multiple(cell, HP_CELL_BYTES), (range).end), cell < (range).end; cell = cell_end)

static uint64_t charged_at(uintptr_t cell)
{
    const hp_record *piece = hp_blocks_find(cell, HP_PIECE_SPACE);
    return piece ? piece->size : 0;
}

/* The Python stack, and below it the native function that made the mapping: that names the allocator. */
static uint32_t site_for(hp_stack_id stack, hp_address_range reservation)
{
    hp_stack_id mapper = reservation.value & ~IS_SPARSE;
    if (stack == 0 || stack >= hp_nodes.count)
        return hp_site_of(mapper, true, 0);
    hp_stack_id below = 0;
    if (mapper != 0 && hp_nodes.at[mapper].location.flags & HP_FRAME_IS_NATIVE)
        below = hp_tree_child(stack, hp_nodes.at[mapper].location, hp_node_limit / 4 * 3);
    return hp_site_of(below ? below : stack, true, 0);
}

/* A piece stays with the stack that began it, unless another brings in more than it has. */
static void resize_piece(uintptr_t cell, uint64_t size, hp_address_range reservation, hp_search *search)
{
    const hp_record *old = hp_blocks_find(cell, HP_PIECE_SPACE);
    uint64_t old_size = old ? old->size : 0;
    hp_record piece = old ? *old : (hp_record){.address = cell, .origin = HP_FROM_PAGES, .state = HP_STATE_NATIVE};
    piece.size = size;
    if (size > 2 * old_size) {
        piece.site = site_for(search->stack, reservation);
        piece.time_ns = hp_unix_ns();
        piece.thread_id = hp_calling_thread_id();
        piece.labels = hp_labels_of(hp_own_thread_state(false));
    }
    if (piece.site == 0)
        return;
    hp_tables_replace(&piece);
    hp_sites.at[piece.site].allocated_bytes += hp_excess(size, old_size);
    hp_sites.at[piece.site].allocated_count += old_size ? 0 : HP_COUNT_UNIT;
    search->found_bytes += hp_excess(size, old_size);
}

static uint64_t bytes_with(uint8_t state, const uint8_t *states, uintptr_t window, uintptr_t start, uintptr_t end)
{
    size_t count = 0;
    for (size_t page = pages_in(start - window), last = pages_in(end - window); page < last; page++)
        count += (states[page] & state) != 0;
    return count * (uint64_t)getpagesize();
}

static void forget(uintptr_t start, uintptr_t end);

/* Where the kernel won't tell, a mapping is taken to be in use unless it was made to be sparse. */
static const uint8_t *read_window(hp_address_range window, bool tells_own)
{
    static uint8_t assumed[HP_WINDOW_BYTES / 4096];
    size_t count = pages_in(window.end - window.start);
    uint8_t *states = hp_page_states(window.start, count, tells_own);
    if (states == NULL && errno == ENOMEM) /* by a direct system call */
        forget(window.start, window.end);
    else if (states == NULL && !(window.value & IS_SPARSE))
        states = memset(assumed, HP_PAGE_IS_PRESENT | HP_PAGE_IS_OWN, count);
    if (states != NULL)
        HP_EACH_RANGE(part, &lazy, window.start, window.end)
            memset(states + pages_in(part.start - window.start), 0, pages_in(part.end - part.start));
    return states;
}

static bool is_full(hp_address_range window)
{
    EACH_CELL(cell, cell_end, window)
        if (charged_at(cell) < cell_end - cell)
            return false;
    return true;
}

static bool has_grown(hp_address_range window, const uint8_t *states, uint8_t state)
{
    if (states[0] == 0 && memcmp(states, states + 1, pages_in(window.end - window.start) - 1) == 0)
        return false;
    EACH_CELL(cell, cell_end, window)
        if (bytes_with(state, states, window.start, cell, cell_end) > charged_at(cell))
            return true;
    return false;
}

static bool is_used(uintptr_t address)
{
    return hp_ranges_first(&used, address, address + 1, &(hp_address_range){0});
}

static void mark_used(uintptr_t address, int windows)
{
    uintptr_t start = address & -HP_WINDOW_BYTES;
    hp_ranges_join(&used, start, start + (uintptr_t)windows * HP_WINDOW_BYTES);
}

/* `window` is whole cells of one reservation. A piece grows only by pages that are the process's own, and shrinks
 * only by those that are gone. False, with nothing changed, if the search needs a stack first. */
static bool update_window(hp_address_range window, hp_search *search, bool may_have_shrunk)
{
    if (!may_have_shrunk && is_full(window))
        return true;
    const uint8_t *states = read_window(window, false);
    bool grows = states != NULL && hp_is_sampling() && has_grown(window, states, HP_PAGE_IS_PRESENT);
    if (grows)
        grows = (states = read_window(window, true)) != NULL && has_grown(window, states, HP_PAGE_IS_OWN);
    if (grows && !search->has_stack)
        return false;
    if (grows)
        mark_used(window.start, 2); /* allocators work upwards */
    if (states == NULL || !is_used(window.start))
        return true;
    EACH_CELL(cell, cell_end, window) {
        uint64_t charged = charged_at(cell), size = bytes_with(HP_PAGE_IS_PRESENT, states, window.start, cell, cell_end);
        if (size > charged)
            size = Py_MAX(charged, grows ? bytes_with(HP_PAGE_IS_OWN, states, window.start, cell, cell_end) : 0);
        if (size != charged)
            resize_piece(cell, size, window, search);
    }
    return true;
}

/* The first cells of a reservation that overlap the range, up to the end of their window. */
static bool first_window(uintptr_t start, uintptr_t end, hp_address_range *window)
{
    hp_address_range part;
    if (!hp_ranges_first(&reservations, start, end, &part))
        return false;
    uintptr_t last = Py_MIN(next_multiple(part.end - 1, HP_CELL_BYTES), next_multiple(part.start, HP_WINDOW_BYTES));
    *window = reservations.at[hp_ranges_after(&reservations, part.start)];
    window->start = Py_MAX(window->start, part.start & -HP_CELL_BYTES);
    window->end = Py_MIN(window->end, last);
    return true;
}

/* Likewise, among the used windows. */
static bool first_used_window(uintptr_t start, uintptr_t end, hp_address_range *window)
{
    HP_EACH_RANGE(part, &used, start, end)
        if (first_window(part.start, part.end, window))
            return true;
    return false;
}

typedef bool window_finder(uintptr_t start, uintptr_t end, hp_address_range *window);

/* Updates up to `most` windows, and returns where it stopped. */
static uintptr_t update_windows(window_finder *find, uintptr_t at, uintptr_t end, size_t most, hp_search *search,
                                bool may_have_shrunk)
{
    while (most > 0 && at < end && !search->has_stopped) {
        hp_address_range window;
        hp_lock_tables();
        bool is_found = find(at, end, &window), is_done = !is_found || update_window(window, search, may_have_shrunk);
        hp_unlock_tables();
        if (is_done) {
            at = is_found ? window.end : end;
            most--;
        } else {
            search->stack = hp_stack_behind_faults();
            search->has_stack = true;
            search->has_stopped = search->stack == 0 && search->can_wait;
        }
    }
    return at;
}

static bool first_unused_window(uintptr_t start, uintptr_t end, hp_address_range *window)
{
    for (; first_window(start, end, window); start = used.at[hp_ranges_after(&used, window->start)].end)
        if (!is_used(window->start))
            return true;
    return false;
}

bool hp_reservations_search(hp_search *search, bool has_faulted)
{
    if (has_faulted)
        update_windows(first_used_window, 0, UINTPTR_MAX, SIZE_MAX, search, search->is_thorough);
    hp_lock_tables();
    uintptr_t from = sweep_at;
    /* A sweep that begins halfway must reach the end twice. */
    sweeps_left = has_faulted ? 1 + (from != 0) : sweeps_left;
    bool is_due = sweeps_left > 0;
    hp_unlock_tables();
    if (!is_due)
        return false;
    uint64_t found_before = search->found_bytes;
    size_t most = search->is_thorough ? THOROUGHLY_SWEPT_WINDOWS : SWEPT_WINDOWS;
    uintptr_t reached = update_windows(first_unused_window, from, UINTPTR_MAX, most, search, false);
    if (search->found_bytes > found_before) /* the sweep has marked more windows as used, and passed them over */
        update_windows(first_used_window, from, UINTPTR_MAX, SIZE_MAX, search, false);
    hp_lock_tables();
    sweep_at = reached == UINTPTR_MAX ? 0 : reached;
    sweeps_left -= reached == UINTPTR_MAX && sweeps_left > 0;
    is_due = sweeps_left > 0;
    hp_unlock_tables();
    return is_due;
}

/* Of a piece that loses only a part, as much stays as is sure to be resident. The rest is found again. */
static void cut_piece(uintptr_t cell, uintptr_t cell_end, uintptr_t start, uintptr_t end)
{
    const hp_record *whole = hp_blocks_find(cell, HP_PIECE_SPACE);
    if (whole == NULL)
        return;
    hp_record head = *whole, tail = *whole;
    uint64_t kept = hp_excess(whole->size, Py_MIN(end, cell_end) - Py_MAX(start, cell));
    head.size = Py_MIN(kept, hp_excess(start, cell));
    tail.address = end;
    tail.size = kept - head.size;
    hp_tables_replace(&head);
    if (tail.size > 0)
        hp_tables_replace(&tail);
}

static void forget(uintptr_t start, uintptr_t end)
{
    hp_address_range window;
    for (uintptr_t at = start; first_used_window(at, end, &window); at = window.end)
        EACH_CELL(cell, cell_end, window)
            cut_piece(cell, cell_end, start, end);
    hp_ranges_remove(&reservations, start, end);
    hp_ranges_remove(&lazy, start, end);
    uintptr_t below = start & -HP_WINDOW_BYTES, above = next_multiple(end - 1, HP_WINDOW_BYTES);
    below += hp_ranges_first(&reservations, below, start, &window) ? HP_WINDOW_BYTES : 0;
    above -= hp_ranges_first(&reservations, end, above, &window) ? HP_WINDOW_BYTES : 0;
    hp_ranges_remove(&used, below, above);
    publish();
}

void hp_note_reservation(const hp_allocation *mapping)
{
    if (hp_lock_depth != 0)
        return;
    uintptr_t start = (uintptr_t)mapping->address, end = start + mapping->size;
    hp_lock_tables();
    forget(start, end);
    hp_stack_id stack = hp_capture(hp_own_thread_state(false), hp_stack_depth, mapping->frames, mapping->frame_count);
    if (hp_ranges_add(&reservations, (hp_address_range){start, end, stack | (mapping->is_sparse ? IS_SPARSE : 0)}))
        mark_used(start, 1);
    publish();
    hp_unlock_tables();
    hp_expect_pages();
}

bool hp_is_reserved(const void *address, size_t size)
{
    if (!hp_has_reservations || hp_lock_depth != 0)
        return false;
    uintptr_t start = (uintptr_t)address, covered = 0;
    hp_lock_tables();
    HP_EACH_RANGE(part, &reservations, start, start + size)
        covered += part.end - part.start;
    hp_unlock_tables();
    return covered == size;
}

static bool overlaps_reservation(uintptr_t start, uintptr_t end)
{
    hp_lock_tables();
    bool overlaps = hp_ranges_first(&reservations, start, end, &(hp_address_range){0});
    hp_unlock_tables();
    return overlaps;
}

/* Python's own allocators release their arenas within a free, where no stack may be taken: see large_blocks.c. */
void hp_before_release(const void *address, size_t size)
{
    uintptr_t start = (uintptr_t)address, end = start + size;
    if (!hp_has_reservations || hp_lock_depth != 0 || size < HP_CELL_BYTES || !overlaps_reservation(start, end))
        return;
    int saved_errno = errno;
    hp_search search = {0};
    update_windows(first_window, start, end, THOROUGHLY_SWEPT_WINDOWS, &search, false);
    hp_settle(HP_FOR_HOOK);
    if (search.found_bytes > 0)
        hp_tables_tell_of_growth();
    errno = saved_errno;
}

void hp_note_release(const void *address, size_t size, hp_release how)
{
    if (!hp_has_reservations || hp_lock_depth != 0 || size == 0 || (how == HP_FREED_LAZILY && size < LEAST_LAZY_BYTES))
        return;
    int saved_errno = errno;
    uintptr_t start = (uintptr_t)address, end = start + size;
    hp_lock_tables();
    if (how == HP_UNMAPPED)
        forget(start, end);
    else if (how == HP_DISCARDED)
        hp_ranges_remove(&lazy, start, end);
    else
        HP_EACH_RANGE(part, &reservations, start, end)
            hp_ranges_join(&lazy, part.start, part.end);
    publish();
    hp_unlock_tables();
    if (how != HP_UNMAPPED)
        update_windows(first_used_window, start, end, SIZE_MAX, &(hp_search){0}, true);
    errno = saved_errno;
}

/* The first lazily freed bytes from `start` on, within one window, and how many of them are resident. */
static bool first_lazy_part(uintptr_t start, hp_address_range *part, uint64_t *resident)
{
    hp_lock_tables();
    bool is_found = hp_ranges_first(&lazy, start, UINTPTR_MAX, part);
    if (is_found) {
        part->end = Py_MIN(part->end, next_multiple(part->start, HP_WINDOW_BYTES));
        const uint8_t *states = hp_page_states(part->start, pages_in(part->end - part->start), false);
        *resident = states ? bytes_with(HP_PAGE_IS_PRESENT, states, part->start, part->start, part->end) : 0;
    }
    hp_unlock_tables();
    return is_found;
}

/* Writing to such a page causes no fault, and the kernel gives only the sum. So the lowest are taken for the ones,
 * as allocators prefer them. A wrong guess is mended when either kind of page is discarded. */
void hp_reservations_find_reused(hp_search *search)
{
    hp_address_range part = {0};
    uint64_t unused = hp_lazily_freed_bytes(), all = 0, resident;
    while (first_lazy_part(part.end, &part, &resident))
        all += resident;
    /* Read on both sides, since other threads go on freeing and discarding. */
    uint64_t reused = all > unused + LAZY_SLACK ? hp_excess(all, Py_MAX(unused, hp_lazily_freed_bytes())) : 0;
    for (part.end = 0; first_lazy_part(part.end, &part, &resident);) {
        if (resident != 0 && reused < HP_CELL_BYTES)
            continue;
        uintptr_t end = resident <= reused ? part.end : part.start + (reused & -HP_CELL_BYTES);
        reused -= Py_MIN(resident, reused);
        hp_lock_tables();
        hp_ranges_remove(&lazy, part.start, end);
        publish();
        hp_unlock_tables();
        update_windows(first_window, part.start, end, SIZE_MAX, search, false);
    }
}

void hp_reservations_clear(void)
{
    hp_lock_tables();
    hp_array_clear(reservations);
    hp_array_clear(used);
    hp_array_clear(lazy);
    sweep_at = 0;
    publish();
    hp_unlock_tables();
}

void hp_each_reservation(void (*visit)(void *start, size_t size, void *context), void *context)
{
    HP_EACH_RANGE(each, &reservations, 0, UINTPTR_MAX)
        visit((void *)each.start, each.end - each.start, context);
}

bool hp_reservation_starts_at(const void *start)
{
    size_t index = (uintptr_t)start % 4096 ? reservations.count : hp_ranges_after(&reservations, (uintptr_t)start);
    return index < reservations.count && reservations.at[index].start == (uintptr_t)start;
}

void hp_each_piece(const void *start, void (*visit)(const void *piece, size_t size, void *context), void *context)
{
    size_t index = hp_ranges_after(&reservations, (uintptr_t)start);
    hp_address_range window;
    for (uintptr_t at = (uintptr_t)start; first_used_window(at, reservations.at[index].end, &window); at = window.end)
        EACH_CELL(cell, cell_end, window)
            if (charged_at(cell) != 0)
                visit((const void *)cell, charged_at(cell), context);
}

bool hp_is_in_reservation(uintptr_t address, hp_span *reservation)
{
    size_t index = hp_ranges_after(&reservations, address);
    if (index == reservations.count || reservations.at[index].start > address)
        return false;
    *reservation = (hp_span){reservations.at[index].start, reservations.at[index].end};
    return true;
}
