/* The ways into the guard: from allocator hooks and from the watcher. They measure no more often than
 * the room that is left calls for, so far from any limit a hook's check is one subtraction. */
#include "sampler/sampler.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/self.h"
#include "guard/action.h"
#include "guard/background.h"
#include "guard/decide.h"
#include "guard/dump.h"
#include "guard/neighbours.h"
#include "guard/reserve.h"
#include "guard/settings.h"
#include "sampler/callbacks.h"
#include "sampler/lock.h"
#include "service/service.h"
#include "snapshot/held.h"
#include "snapshot/snapshot.h"

/* How often limits are read anew and the timeline gets a point. */
#define THOROUGH_NS (100 * HP_MILLISECOND)
/* One thread can touch new memory about this fast: in ordinary pages, and in huge ones. */
#define BYTES_PER_NS 4
#define HUGE_BYTES_PER_NS 16

hp_guard_settings hp_settings;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holder_errno, holder_cancel_state;
static _Atomic pid_t owner; /* a snapshot's child is another process, though no fork handler tells it so */

/* What hooks may let pass unmeasured. Below zero while a decision is made, so that they all wait. */
static _Atomic int64_t allowance = INT64_MAX;
static int64_t granted = INT64_MAX;
static atomic_ulong last_allocating_thread;
static atomic_bool has_rlimit;

static uint64_t thorough_due_ns, alert_until_ns, used_in_timeline;
static hp_usage last_usage; /* changed under the sampler's lock too, for readers that can't wait for ours */
static atomic_bool has_moved;

/* The guard's own calls must neither come back into it nor be cancelled halfway. */
static void begin_holding(int saved_errno)
{
    hp_own_code++;
    holder_errno = saved_errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void hp_guard_lock(void)
{
    int saved_errno = errno;
    if (pthread_mutex_trylock(&lock) != 0) {
        hp_snapshot_park();
        pthread_mutex_lock(&lock);
        hp_snapshot_unpark();
    }
    begin_holding(saved_errno);
}

void hp_guard_unlock(void)
{
    int saved_errno = holder_errno, cancel_state = holder_cancel_state;
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    hp_own_code--;
    errno = saved_errno;
}

static const hp_measurement *measure(bool thorough)
{
    const hp_measurement *reading = hp_meter_read(thorough);
    has_rlimit = reading->of[HP_LIMIT_ADDRESS_SPACE].limit || reading->of[HP_LIMIT_DATA].limit;
    hp_lock_tables();
    last_usage = hp_usage_of(reading, hp_tightest_limit(reading));
    hp_unlock_tables();
    return reading;
}

/* Each page that the program changes while a dump is written in the background is copied. Those copies must cause
 * neither an alarm nor a kill, so the writer goes first. */
static const hp_measurement *measure_for_decision(bool thorough, uint64_t request)
{
    const hp_measurement *reading = measure(thorough);
    if (hp_room_before_decision(reading) <= request && hp_give_up_held_snapshots())
        reading = measure(true);
    if (hp_background_count() == 0 || !hp_is_short_of_shared_memory(reading))
        return reading;
    hp_dump_collect(true);
    return measure(true);
}

/* A fast rise gets points of its own, so that a recorder file shows how far it came. */
static void add_to_timeline(bool is_due)
{
    if (is_due || (last_usage.limit_bytes && last_usage.used_bytes > used_in_timeline + last_usage.limit_bytes / 32)) {
        used_in_timeline = last_usage.used_bytes;
        hp_timeline_add(last_usage.rss_bytes, last_usage.used_bytes, last_usage.limit_bytes);
        hp_follow_neighbours(last_usage);
    }
}

/* Returns what was requested since the grant. */
static uint64_t withdraw_allowance(void)
{
    uint64_t requested = (uint64_t)granted - (uint64_t)atomic_exchange(&allowance, -1);
    granted = -1;
    return requested;
}

/* Half, since blocks take more than was asked for, and other processes grow too. */
static void grant_allowance(const hp_measurement *reading)
{
    allowance = granted = (int64_t)(hp_room_before_decision(reading) / 2);
}

/* No reading shows a new block yet, and no hook will see it being filled. */
static void expect_growth(uint64_t request, uint64_t slack)
{
    allowance = granted = (int64_t)hp_excess((uint64_t)granted, request);
    if (request < slack)
        return;
    uint64_t now = hp_monotonic_ns();
    if (now >= alert_until_ns)
        hp_watcher_hurry(hp_guard_tick);
    alert_until_ns = now + HP_SECOND;
}

static bool decide_on_request(size_t request, bool is_reservation)
{
    if (getpid() != owner)
        return true;
    bool passes = true;
    hp_guard_lock();
    if (hp_settings.is_armed) {
        hp_demand demand = {request, withdraw_allowance(), (unsigned long)pthread_self(), is_reservation};
        if (request < HP_GUARD_STRIDE)
            demand.requested_before += HP_GUARD_STRIDE;
        const hp_measurement *reading = measure_for_decision(false, request);
        add_to_timeline(false);
        passes = hp_decide_on_usage(reading, demand);
        grant_allowance(reading);
        if (passes && request >= HP_GUARD_STRIDE)
            expect_growth(request, hp_room_before_decision(reading));
    } else {
        allowance = granted = INT64_MAX;
    }
    hp_guard_unlock();
    return passes;
}

/* False only with oom.action = "raise". */
static bool allows(size_t request, bool is_reservation)
{
    static HP_THREAD_LOCAL bool has_asked;
    if (hp_own_code) /* it may be in the middle of a snapshot; the watcher sees what it adds */
        return true;
    atomic_store_explicit(&last_allocating_thread, (unsigned long)pthread_self(), memory_order_relaxed);
    /* A new thread's stack and malloc arena count against an rlimit, and no hook has seen them. */
    bool may_have_jumped = !has_asked && has_rlimit;
    has_asked = true;
    int64_t cost = (int64_t)Py_MIN(request, (size_t)1 << 48) + HP_GUARD_STRIDE;
    for (int64_t left = allowance; left >= cost && !may_have_jumped;)
        if (atomic_compare_exchange_weak(&allowance, &left, left - cost))
            return true;
    return decide_on_request(request, is_reservation);
}

static bool allows_request(size_t request)
{
    return allows(request, false);
}

static bool allows_reservation(size_t request)
{
    return allows(request, true);
}

static void measure_now(void)
{
    if (!hp_own_code)
        decide_on_request(0, false);
}

static void request_failed(size_t request)
{
    if (hp_own_code || request == 0 || getpid() != owner)
        return;
    hp_guard_lock();
    if (hp_settings.is_armed) {
        withdraw_allowance();
        const hp_measurement *reading = measure(false);
        hp_decide_on_failure(reading, request);
        grant_allowance(reading);
    }
    hp_guard_unlock();
}

static uint64_t watch(void)
{
    uint64_t now = hp_monotonic_ns();
    bool thorough = now >= thorough_due_ns;
    hp_dump_collect(false);
    const hp_measurement *reading = measure_for_decision(thorough, 0);
    add_to_timeline(thorough);
    unsigned long thread = last_allocating_thread ? last_allocating_thread : _PyRuntime.main_thread;
    hp_decide_on_usage(reading, (hp_demand){0, withdraw_allowance(), thread, false});
    grant_allowance(reading);
    if (thorough) {
        thorough_due_ns = now + THOROUGH_NS;
        hp_reserve_take(reading);
        if (hp_meter_has_moved()) {
            has_moved = true;
            hp_pump_wake();
        }
    }
    /* A process that merely lives near its limit is not worth a thousand readings a second. */
    bool is_alert = now < alert_until_ns || reading->rss_per_ms >= HP_MIB / 16;
    uint64_t delay = hp_room_before_decision(reading) / (is_alert ? HUGE_BYTES_PER_NS : BYTES_PER_NS);
    if (hp_background_count() > 0)
        return Py_MAX(Py_MIN(delay, 10 * HP_MILLISECOND), HP_MILLISECOND);
    return Py_MAX(Py_MIN(delay, hp_excess(thorough_due_ns, now)), (is_alert ? 1 : 10) * HP_MILLISECOND);
}

uint64_t hp_guard_tick(void)
{
    hp_guard_lock();
    uint64_t delay = hp_settings.is_armed ? watch() : HP_SECOND;
    hp_guard_unlock();
    return delay;
}

uint64_t hp_timeline_tick(void)
{
    hp_guard_lock();
    bool is_armed = hp_settings.is_armed;
    if (!is_armed) {
        measure(true);
        add_to_timeline(true);
    }
    uint64_t room = last_usage.limit_bytes ? hp_excess(last_usage.limit_bytes, last_usage.used_bytes) : UINT64_MAX;
    hp_guard_unlock();
    return is_armed ? HP_SECOND : Py_MAX(Py_MIN(room / BYTES_PER_NS, THOROUGH_NS), 10 * HP_MILLISECOND);
}

void hp_guard_close_unused(void)
{
    if (!hp_settings.is_armed && !hp_settings.keeps_timeline)
        hp_meter_close();
}

static hp_usage current_usage(void)
{
    int saved_errno = errno;
    if ((owner == 0 || getpid() == owner) && pthread_mutex_trylock(&lock) == 0) {
        begin_holding(saved_errno);
        measure(!hp_settings.is_armed);
        hp_guard_close_unused();
        hp_guard_unlock();
    }
    hp_lock_tables();
    hp_usage usage = last_usage;
    hp_unlock_tables();
    return usage;
}

__attribute__((constructor)) static void register_callbacks(void)
{
    hp_register_request_guard((hp_request_guard){allows_request, allows_reservation, request_failed, measure_now});
    hp_register_usage_source(current_usage);
}

bool hp_guard_take_move(void)
{
    return atomic_exchange(&has_moved, false);
}

static void forget_history(void)
{
    hp_decide_forget();
    hp_dump_forget();
    hp_neighbours_forget();
    hp_action_forget();
    thorough_due_ns = last_allocating_thread = 0;
}

void hp_guard_settle(void)
{
    owner = getpid();
    if (hp_settings.is_armed) {
        const hp_measurement *reading = measure(true);
        hp_meter_has_moved();
        hp_make_room_for_stack(); /* the reserve is of no use under a limit that is set below the usage */
        hp_reserve_take(reading);
        hp_follow_limits(reading);
        grant_allowance(reading);
    } else {
        allowance = granted = INT64_MAX;
        hp_reserve_release();
        hp_guard_close_unused();
        forget_history();
    }
}

/* The child stays armed, and measures afresh once it has asked for more than a little. */
void hp_guard_after_fork(void)
{
    int saved_errno = errno;
    pthread_mutex_init(&lock, NULL);
    owner = getpid();
    hp_meter_close_own();
    if (hp_settings.is_armed) {
        hp_reserve_after_fork();
        hp_background_after_fork();
        forget_history();
        allowance = granted = Py_MAX(Py_MIN(allowance, 2 * HP_GUARD_STRIDE - 1), 0);
    }
    errno = saved_errno;
}
