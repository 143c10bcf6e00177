#include "sampler/settle.h"

#include "base/clock.h"
#include "os/page_states.h"
#include "os/threads.h"
#include "sampler/budget.h"
#include "sampler/large_blocks.h"
#include "sampler/lock.h"
#include "sampler/reservations.h"
#include "service/service.h"

/* The watcher looks again this soon after it has found pages, and twice as late each time that it has not. Only a
 * reservation's pages go to the stack that runs at that moment, so for large blocks it can wait longer. */
#define SOONEST_NS (2 * HP_MILLISECOND)
#define LATEST_FOR_RESERVATIONS_NS (32 * HP_MILLISECOND)
#define SOONEST_FOR_BLOCKS_NS (16 * HP_MILLISECOND)
#define LATEST_NS (512 * HP_MILLISECOND)
/* The watcher gets no stack while another thread is off the CPU in the middle of a search. So many looks in a row
 * may stop for that: a process may also have no stack to give. */
#define MOST_STOPPED_LOOKS 5

static hp_search_budget budgets[] = {
    [HP_FOR_HOOK] = {.ratio = 100, .burst_ns = 20 * HP_MILLISECOND},
    [HP_FOR_READER] = {.ratio = 4, .burst_ns = 200 * HP_MILLISECOND},
};
static hp_search_budget watcher_budget = {.ratio = 50, .burst_ns = 20 * HP_MILLISECOND};
static hp_search_budget reuse_budget = {.ratio = 100};

static _Atomic uint64_t faults_settled;
static atomic_bool is_unfinished, is_watcher_slow = true;
static HP_THREAD_LOCAL bool is_settling;

hp_stack_id (*hp_stack_behind_faults)(void) = hp_stack_of_caller;

/* Returns the bytes that it found. A thread that sees the count of faults as settled may rely on that, so the count
 * is stored last. */
static uint64_t search_pages(bool is_thorough, bool is_watcher)
{
    static int stopped_looks; /* the watcher's */
    uint64_t faults = hp_process_faults();
    bool has_faulted = is_thorough || faults == 0 || faults != faults_settled;
    hp_search search = {.is_thorough = is_thorough, .can_wait = is_watcher && stopped_looks < MOST_STOPPED_LOOKS};
    if (hp_has_reservations && (has_faulted || is_unfinished))
        is_unfinished = hp_reservations_search(&search, has_faulted);
    if (hp_has_absent_parts)
        search.found_bytes += hp_large_blocks_search(has_faulted);
    if (is_watcher)
        stopped_looks = search.has_stopped ? stopped_looks + 1 : 0;
    if (search.has_stopped)
        return search.found_bytes;
    faults_settled = faults;
    search.can_wait = false; /* reused pages are told of only once */
    if (is_watcher && hp_has_lazily_freed && !hp_search_budget_is_spent(&reuse_budget)) {
        uint64_t began = hp_search_clock();
        hp_reservations_find_reused(&search);
        hp_search_budget_spend(&reuse_budget, began, 0);
    }
    return search.found_bytes;
}

static uint64_t search_within(hp_search_budget *allowed)
{
    if (is_settling || hp_lock_depth != 0 || hp_search_budget_is_spent(allowed))
        return 0;
    int saved_errno = errno;
    is_settling = true;
    uint64_t began = hp_search_clock(), found = search_pages(false, allowed == &watcher_budget);
    hp_search_budget_spend(allowed, began, found);
    is_settling = false;
    if (found > 0)
        hp_tables_tell_of_growth();
    errno = saved_errno;
    return found;
}

void hp_settle(hp_settling purpose)
{
    if (!hp_has_reservations && !hp_has_absent_parts)
        return;
    if (purpose == HP_FOR_HOOK || purpose == HP_FOR_READER) {
        search_within(&budgets[purpose]);
        return;
    }
    int saved_errno = errno;
    search_pages(purpose == HP_BEFORE_SNAPSHOT, false);
    hp_large_blocks_will_be_shared();
    errno = saved_errno;
}

static uint64_t settle_on_time(void)
{
    static uint64_t delay_ns;
    bool was_hurried = !atomic_exchange(&is_watcher_slow, true) && delay_ns > LATEST_FOR_RESERVATIONS_NS;
    if (!hp_has_reservations && !hp_has_absent_parts)
        return delay_ns = HP_NEVER;
    uint64_t soonest = hp_has_reservations ? SOONEST_NS : SOONEST_FOR_BLOCKS_NS;
    uint64_t latest = hp_has_reservations ? LATEST_FOR_RESERVATIONS_NS : LATEST_NS;
    bool is_eager = was_hurried || search_within(&watcher_budget) > 0; /* what is new has no pages yet */
    delay_ns = is_eager ? soonest : Py_MAX(Py_MIN(delay_ns, latest / 2) * 2, soonest);
    if (delay_ns <= LATEST_FOR_RESERVATIONS_NS)
        is_watcher_slow = false;
    return delay_ns;
}

void hp_expect_pages(void)
{
    if (is_watcher_slow && atomic_exchange(&is_watcher_slow, false))
        hp_watcher_hurry(settle_on_time);
}

void hp_settle_on_watcher(bool wanted)
{
    (wanted ? hp_watcher_add : hp_watcher_remove)(settle_on_time);
}
