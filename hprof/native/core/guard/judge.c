#include "guard/dump.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/counters.h"
#include "guard/action.h"
#include "guard/folder.h"
#include "guard/judge.h"
#include "guard/ladder.h"
#include "guard/reserve.h"
#include "guard/settings.h"
#include "guard/turn.h"
#include "sampler/callbacks.h"

HP_COUNTER(failed_requests, "oom.failed_requests")
HP_COUNTER(refused_requests, "oom.refused_requests")
HP_COUNTER(spared_dumps, "oom.dumps_spared")

static hp_ladder ladders[HP_LIMITS];
static bool has_observed;
static hp_rate_limit large_requests, large_failures, failures_at_limit;

/* The last request that would not fit if it were touched. */
static struct {
    uint64_t bytes, rss, requested_since;
    hp_stack_id stack;
    uint64_t telling_until_ns; /* until then, its dump shows most of what fills the memory; 0 with no dump */
} doubt;

/* One MemoryError brings more, as other threads and the handlers run into the same wall. */
static uint64_t aftermath_ends_ns;

void hp_judge_observe(const hp_reading *reading)
{
    bool is_near_rlimit = false;
    for (int i = 0; i < HP_LIMITS; i++) {
        hp_ladder *ladder = &ladders[i];
        if (reading->of[i].limit == 0) {
            ladder->limit = 0;
            continue;
        }
        hp_mark now = {reading->of[i].used, reading->rss};
        hp_ladder_fit(ladder, reading->of[i].limit, hp_settings.threshold, hp_limit_is_shared(i), now);
        if (!has_observed && hp_limit_is_shared(i))
            hp_ladder_accept_usage(ladder);
        if (ladder->is_climbing && hp_awaits_python())
            hp_ladder_held_up(ladder);
        hp_ladder_observe(ladder, now, hp_settings.max_dumps - 1);
        is_near_rlimit |= hp_limit_is_rlimit(i) && now.used >= ladder->limit / 4 * 3;
    }
    has_observed = true;
    if (!is_near_rlimit)
        aftermath_ends_ns = 0;
}

/* Limits that are about as near, such as a pod's and its container's, share one dump. */
static void note_dump(int index, uint64_t began_ns)
{
    for (int i = 0; i < HP_LIMITS; i++) {
        hp_ladder *ladder = &ladders[i];
        if (ladder->limit && (i == index || ladder->latest.used + ladder->limit / 50 >= ladder->rung))
            hp_ladder_dumped(ladder, hp_monotonic_ns() - began_ns);
    }
}

static bool is_to_blame(int index)
{
    return !hp_limit_is_shared(index) || hp_ladder_own_share(&ladders[index]) >= HP_GROWER_SHARE;
}

/* Whether the process has grown since by far more than it has asked for: by touching that request's pages. */
static bool is_doubt_confirmed(const hp_reading *reading)
{
    return doubt.bytes && hp_excess(reading->rss, doubt.rss) > 2 * doubt.requested_since;
}

static void judge_rung(const hp_reading *reading, int index, uint64_t request)
{
    hp_ladder *ladder = &ladders[index];
    bool is_confirmed = is_doubt_confirmed(reading), blamed = is_to_blame(index);
    /* Past a soft limit with nothing allocated since, the request's own dump says it all, and in time. */
    bool is_late = reading->of[index].used > ladder->limit && doubt.requested_since == 0;
    uint64_t began_ns = hp_monotonic_ns();
    bool is_told = is_confirmed && doubt.telling_until_ns && (is_late || began_ns < doubt.telling_until_ns);
    if (is_told || (hp_limit_is_shared(index) && hp_ladder_is_too_late(ladder))) {
        note_dump(index, began_ns);
    } else {
        int folder = hp_dump_open_folder();
        hp_turn turn = hp_limit_is_shared(index) ? hp_await_turn(folder, index, ladder) : HP_TURN_OURS;
        if (turn == HP_TURN_OURS) {
            hp_cause cause = {"near_limit", hp_usage_of(reading, index), request, 0, false};
            if (is_confirmed) {
                cause.request = doubt.bytes;
                cause.stack = doubt.stack;
            } else if (request) {
                cause.stack = hp_stack_of_caller();
            }
            hp_dump_write(folder, &cause, reading, is_confirmed);
        }
        hp_folder_close(folder);
        if (turn == HP_TURN_NOT_YET)
            return;
        hp_count(&spared_dumps, turn == HP_TURN_TAKEN);
        if (turn == HP_TURN_OURS || blamed)
            note_dump(index, began_ns);
        else
            hp_ladder_step_up(ladder);
    }
    doubt.bytes = 0;
    if (hp_settings.action == HP_ACTION_EXIT && blamed)
        hp_exit_now();
}

static bool dump_within(hp_rate_limit *rate_limit, const hp_reading *reading, const hp_cause *cause)
{
    if (!hp_rate_limit_take_for(rate_limit, &hp_guard_rate_policy, hp_settings.max_dumps, cause->stack, reading->rss)) {
        hp_count(&spared_dumps, 1);
        return false;
    }
    int folder = hp_dump_open_folder();
    hp_dump_write(folder, cause, reading, false);
    hp_folder_close(folder);
    return true;
}

/* Filling such a block may take one call that no hook sees, so the dump comes first. But the block may
 * never be touched, so the ladder is left as it is. */
static void judge_large_request(const hp_reading *reading, int index, uint64_t request)
{
    const hp_ladder *ladder = &ladders[index];
    hp_cause cause = {"near_limit", hp_usage_of(reading, index), request, hp_stack_of_caller(), true};
    bool is_wanted = !ladder->is_climbing && cause.usage.used_bytes < ladder->top;
    bool was_written = is_wanted && dump_within(&large_requests, reading, &cause);
    doubt.bytes = request;
    doubt.stack = cause.stack;
    doubt.rss = reading->rss;
    doubt.requested_since = 0;
    bool shows_most = reading->rss >= ladder->limit / 2;
    doubt.telling_until_ns = was_written ? hp_monotonic_ns() + (shows_most ? 5 * HP_SECOND : 0) : 0;
}

/* Much C code does not survive a small request that fails. So the exception is raised between two
 * bytecodes, and small requests are refused only when that has not helped. Returns whether to refuse. */
static bool judge_raise(int index, hp_occasion occasion)
{
    hp_ladder *ladder = &ladders[index];
    uint64_t used = ladder->latest.used, margin = hp_ladder_margin(ladder);
    uint64_t step = Py_MAX(margin / 8, 2 * HP_MIB); /* room for the handlers */
    if (used + step < ladder->first_rung)
        ladder->raise_at = ladder->first_rung;
    if (occasion.request >= HP_GUARD_STRIDE && occasion.request > hp_excess(ladder->first_rung, used)) {
        /* A bystander's modest request passes, even though others have filled the limit. */
        if (used >= ladder->first_rung && occasion.request <= hp_excess(ladder->top, used) && !is_to_blame(index))
            return false;
        ladder->raise_at = Py_MAX(ladder->raise_at, used + step);
        return true;
    }
    if (used < ladder->raise_at || !is_to_blame(index))
        return false;
    bool has_raised = ladder->raise_at > ladder->first_rung;
    ladder->raise_at = used + step;
    if (occasion.request && has_raised && used >= ladder->first_rung + margin / 2)
        return true;
    hp_raise_soon(occasion.thread);
    return false;
}

/* Asks the kernel, which alone knows its policy on overcommit. */
static bool is_bound_to_fail(uint64_t request)
{
    void *pages = mmap(NULL, request, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED)
        munmap(pages, request);
    return pages == MAP_FAILED;
}

bool hp_judge_usage(const hp_reading *reading, hp_occasion occasion)
{
    bool raises = hp_settings.action == HP_ACTION_RAISE, has_doubted = false;
    uint64_t request = occasion.request;
    doubt.requested_since += occasion.requested_before;
    hp_judge_observe(reading);
    /* The nearest first, so that a dump names the limit that matters. */
    hp_reading unjudged = *reading;
    for (int i; (i = hp_tightest_limit(&unjudged)) >= 0; unjudged.of[i].limit = 0) {
        hp_ladder *ladder = &ladders[i];
        uint64_t used = reading->of[i].used;
        if (hp_limit_is_rlimit(i) && request > hp_excess(ladder->limit, used))
            continue; /* it is about to fail, which has a dump of its own */
        bool is_large = request > Py_MAX(hp_ladder_margin(ladder) / 8, 2 * HP_GUARD_STRIDE);
        if (used + (is_large ? 0 : request) >= ladder->rung) {
            judge_rung(reading, i, request);
        } else {
            ladder->reached_ns = 0;
            bool may_not_fit = request > hp_excess(raises ? ladder->first_rung : ladder->top, used);
            if (is_large && may_not_fit && !has_doubted && (raises || !hp_limit_is_rlimit(i))) {
                if (is_bound_to_fail(request))
                    return true;
                judge_large_request(reading, i, request);
                has_doubted = true;
            }
        }
        if (raises && judge_raise(i, occasion)) {
            hp_raise_soon(0);
            hp_count(&refused_requests, 1);
            doubt.bytes = 0;
            return false;
        }
    }
    if (!has_doubted && doubt.bytes)
        doubt.requested_since += Py_MIN(request, doubt.bytes);
    return true;
}

/* The rlimit that the request ran into, else the nearest limit. */
static int limit_that_refused(const hp_reading *reading, uint64_t request)
{
    hp_reading rlimits = *reading;
    for (int i = 0; i < HP_LIMITS; i++)
        if (!hp_limit_is_rlimit(i))
            rlimits.of[i].limit = 0;
    int i = hp_tightest_limit(&rlimits);
    /* Allocators ask the kernel for more than they were asked for. */
    bool is_reached = i >= 0 && request >= hp_excess(reading->of[i].limit, reading->of[i].used + 64 * HP_MIB);
    return is_reached ? i : hp_tightest_limit(reading);
}

void hp_judge_failure(const hp_reading *reading, uint64_t request)
{
    hp_count(&failed_requests, 1);
    hp_judge_observe(reading);
    int index = limit_that_refused(reading, request);
    hp_usage usage = hp_usage_of(reading, index);
    bool is_at_limit = request <= Py_MAX(usage.limit_bytes / 4, 2 * HP_GUARD_STRIDE);
    bool was_written = false;
    uint64_t began_ns = hp_monotonic_ns();
    if (began_ns >= aftermath_ends_ns) {
        hp_reserve_spend();
        hp_cause cause = {"memory_error", usage, request, hp_stack_of_caller(), !is_at_limit};
        was_written = dump_within(is_at_limit ? &failures_at_limit : &large_failures, reading, &cause);
    }
    doubt.bytes = 0;
    if (is_at_limit) {
        aftermath_ends_ns = hp_monotonic_ns() + HP_SECOND;
        if (was_written && index >= 0 && usage.used_bytes >= ladders[index].first_rung)
            note_dump(index, began_ns);
    }
    if (hp_settings.action == HP_ACTION_EXIT)
        hp_exit_now();
}

uint64_t hp_judge_slack(const hp_reading *reading)
{
    uint64_t slack = UINT64_MAX / 4;
    for (int i = 0; i < HP_LIMITS; i++) {
        const hp_ladder *ladder = &ladders[i];
        uint64_t used = reading->of[i].used;
        if (ladder->limit == 0)
            continue;
        uint64_t next = hp_settings.action == HP_ACTION_RAISE ? ladder->first_rung : ladder->rung;
        if (next == HP_NO_RUNG)
            next = Py_MAX(ladder->top, used + 16 * HP_MIB);
        slack = Py_MIN(slack, hp_excess(next, used));
    }
    return slack;
}

void hp_judge_forget(void)
{
    for (int i = 0; i < HP_LIMITS; i++)
        if (ladders[i].first_rung) /* a forked child need not copy the others' pages */
            ladders[i] = (hp_ladder){0};
    large_requests = large_failures = failures_at_limit = (hp_rate_limit){0};
    doubt.bytes = aftermath_ends_ns = 0;
    has_observed = false;
}
