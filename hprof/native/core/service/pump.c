/* The pump: calls one Python function, the round, when woken or when the last round asked for it.
 * Between rounds it has no thread state, so the interpreter does not know of it; but see keeps_state. */
#include "compat/threads.h"

#include "base/clock.h"
#include "base/self.h"
#include "compat/control_lock.h"
#include "service/collector.h"
#include "service/fork.h"
#include "service/pump.h"
#include "service/service.h"
#include "service/thread.h"
#include "service/watched_file.h"
#include "service/watcher.h"

/* However often it is woken, the program gets this long to itself between rounds. */
#define REST_NS HP_MILLISECOND
/* A round that has run this long is not waited for. */
#define PATIENCE_NS HP_SECOND
/* A round that has run this long is left to finish by itself, and a new thread becomes the pump.
 * That one finds the round unfinished, and looks into why: see engine/delivery/hang_detection.py. */
#define LONGEST_ROUND_NS (2 * HP_SECOND)

/* In a child that the engine has not heard of, its parent's timers wait this long: a brief child runs no Python. */
#define TIMERS_REST_NS (500 * HP_MILLISECOND)

/* After this long, a pump that wants the GIL has made its thread state, and only waits. */
#define QUEUED_AFTER_NS (20 * HP_MILLISECOND)

static HP_THREAD_LOCAL bool is_pump; /* stays true on a replaced thread */
static PyObject *round_function; /* guarded by the GIL */
static atomic_bool is_asked;
static _Atomic hp_pump_state state;
static _Atomic uint64_t round_began;
static _Atomic uint64_t due = HP_NEVER, rested; /* they outlive the thread, so forks can't starve a timer */
static _Atomic uint64_t planned = HP_NEVER;     /* by timers that are newer than the last round */
static _Atomic uint64_t timers_resume;

/* A thread state is made and freed without the GIL. Where that is not safe at any time, each pump keeps one for
 * life: it is made while the pump's starter waits, and freed while whoever ends the pump does. */
static atomic_bool keeps_state;
static HP_THREAD_LOCAL PyThreadState *kept_state;
static _Atomic pid_t prepared; /* the last pump that has begun */

static uint64_t nanoseconds(double seconds)
{
    return seconds < 1e9 ? (uint64_t)(Py_MAX(seconds, 0) * 1e9) : HP_NEVER;
}

/* Returns the nanoseconds until the next round, or HP_NEVER. */
static uint64_t call_round(void)
{
    PyObject *function = hp_new_reference_to(&round_function);
    if (function == NULL)
        return HP_NEVER;
    PyObject *result = PyObject_CallNoArgs(function);
    Py_DECREF(function);
    if (result == NULL) {
        /* The round reports its own errors; one that it could not even report is a lack of memory. */
        PyErr_Clear();
        return HP_SECOND;
    }
    double seconds = PyFloat_Check(result) ? PyFloat_AS_DOUBLE(result) : INFINITY;
    Py_DECREF(result);
    return nanoseconds(seconds);
}

/* CPython ends the process if it can't allocate a thread state. */
static bool has_room_for_state(void)
{
    hp_thread_spare_address_space();
    void *volatile room = malloc(64 << 10);
    bool has_room = room != NULL;
    free(room);
    return has_room;
}

static void keep_state_if_needed(void)
{
    if (keeps_state && kept_state == NULL && !hp_interpreter_is_ending() && has_room_for_state())
        kept_state = PyThreadState_New(PyInterpreterState_Main());
}

static void begin(void)
{
    keep_state_if_needed();
    prepared = hp_pump.id;
}

static void end(void)
{
    if (kept_state != NULL && !hp_interpreter_is_ending()) {
        PyEval_RestoreThread(kept_state);
        PyThreadState_Clear(kept_state);
        PyThreadState_DeleteCurrent();
    }
}

bool hp_pump_is_preparing(void)
{
    pid_t id = hp_pump.id;
    return keeps_state && hp_pump.alive && (id == 0 || id != prepared);
}

void hp_pump_await_preparation(void)
{
    uint64_t deadline = hp_monotonic_ns() + 10 * HP_SECOND;
    while (hp_pump_is_preparing() && hp_monotonic_ns() < deadline)
        hp_nap(50000);
}

static void run_round(uint64_t *delay)
{
    round_began = hp_monotonic_ns();
    state = HP_PUMP_WANTS_GIL;
    if (hp_fork_is_under_way()) { /* asked after the state is set, which the fork looks at in turn */
        state = HP_PUMP_IDLE;
        is_asked = true;
        *delay = 0;
        return;
    }
    keep_state_if_needed();
    if (has_room_for_state()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        round_began = hp_monotonic_ns();
        state = HP_PUMP_IN_ROUND;
        hp_collector_begin_round();
        *delay = call_round();
        hp_collector_end_round();
        PyGILState_Release(gil);
    }
    if (hp_thread_is_caller(&hp_pump))
        state = HP_PUMP_IDLE;
}

static uint64_t next_round(void)
{
    uint64_t by_round = due, by_timer = planned, earliest = timers_resume;
    return Py_MAX(Py_MIN(by_round, by_timer), earliest);
}

static uint64_t run_round_if_due(void)
{
    is_pump = true;
    state = HP_PUMP_IDLE;
    uint64_t now = hp_monotonic_ns();
    if (hp_interpreter_is_ending())
        return HP_NEVER;
    if (!is_asked && now < next_round())
        return next_round();
    if (now < rested)
        return rested;
    is_asked = false;
    planned = HP_NEVER;
    uint64_t delay = 100 * HP_MILLISECOND;
    run_round(&delay);
    if (!hp_thread_is_caller(&hp_pump)) {
        hp_pump_wake();
        return HP_NEVER;
    }
    now = hp_monotonic_ns();
    rested = now + REST_NS;
    due = delay == HP_NEVER ? HP_NEVER : now + delay;
    return next_round();
}

static uint64_t work(void)
{
    uint64_t next_look = hp_look_at_watched_file(), wake_at = run_round_if_due();
    return Py_MIN(next_look, wake_at);
}

hp_thread hp_pump = {
    .work = work,
    .begin = begin,
    .end = end,
    .name = "hprof-pump",
    .stack_bytes = 8 << 20, /* plugins and finalizers run here, and CPython's recursion limits assume this much */
    .tight_stack_bytes = 2 << 20,
    .lock = PTHREAD_MUTEX_INITIALIZER,
};

void hp_pump_wake(void)
{
    if (!atomic_exchange(&is_asked, true))
        hp_thread_wake(&hp_pump);
}

/* A tick that may reach malloc, through pthread_create: it waits for no lock of hprof's there. */
static uint64_t replace_slow_pump(void)
{
    hp_thread_has_retired(&hp_pump);
    if (state == HP_PUMP_IN_ROUND && hp_monotonic_ns() > round_began + LONGEST_ROUND_NS) {
        is_asked = true;
        hp_thread_replace(&hp_pump);
    }
    return HP_SECOND / 2;
}

hp_pump_state hp_pump_current_state(void)
{
    return state;
}

bool hp_pump_await_end(void)
{
    uint64_t began = state == HP_PUMP_IN_ROUND ? round_began : hp_monotonic_ns();
    return hp_thread_await_end(&hp_pump, began + PATIENCE_NS);
}

void hp_pump_await_fork_point(bool holds_gil, uint64_t patience_ns)
{
    for (uint64_t deadline = hp_monotonic_ns() + patience_ns; !is_pump && hp_monotonic_ns() < deadline; hp_nap(100000)) {
        hp_pump_state now = state;
        bool is_queued = now == HP_PUMP_WANTS_GIL && hp_monotonic_ns() > round_began + QUEUED_AFTER_NS;
        if (now == HP_PUMP_IDLE || (is_queued && hp_main_gil_holder() != NULL) || (now == HP_PUMP_IN_ROUND && holds_gil))
            return;
    }
}

/* While this is set, it stands for one of the pump's pauses. */
static atomic_bool is_put_off;

/* A tick that reaches malloc, as replace_slow_pump does. */
static uint64_t end_putting_off(void)
{
    if (atomic_exchange(&is_put_off, false))
        hp_thread_resume(&hp_pump);
    return HP_NEVER;
}

void hp_pump_put_off(void (*start_threads)(void))
{
    bool can_wait = round_function != NULL && !keeps_state && !is_asked && hp_monotonic_ns() < next_round();
    if (can_wait && !atomic_exchange(&is_put_off, true))
        hp_thread_pause(&hp_pump);
    hp_watcher_plan(end_putting_off, HP_AFTER_FORK_NS);
    start_threads();
    if (!can_wait || !hp_watcher.alive)
        end_putting_off();
}

void hp_pump_start_now(void)
{
    end_putting_off();
}

void hp_pump_forget_round(void)
{
    state = HP_PUMP_IDLE;
    is_asked = is_put_off = false;
    timers_resume = hp_monotonic_ns() + TIMERS_REST_NS;
}

static PyObject *start_pump(PyObject *Py_UNUSED(module), PyObject *function)
{
    Py_XSETREF(round_function, Py_NewRef(function));
    keeps_state = hp_raw_allocator_needs_gil();
    if (atomic_exchange(&timers_resume, 0) != 0)
        hp_thread_wake(&hp_pump);
    hp_watcher_add(replace_slow_pump);
    hp_watcher_add(end_putting_off);
    if ((errno = hp_thread_want(&hp_pump, true)) != 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    if (hp_pump_is_preparing()) {
        Py_BEGIN_ALLOW_THREADS
        hp_pump_await_preparation();
        Py_END_ALLOW_THREADS
    }
    Py_RETURN_NONE;
}

static PyObject *stop_pump(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    Py_CLEAR(round_function);
    hp_watcher_remove(replace_slow_pump);
    hp_watcher_remove(end_putting_off);
    hp_thread_want(&hp_pump, false);
    end_putting_off();
    bool ended;
    Py_BEGIN_ALLOW_THREADS
    ended = hp_pump_await_end();
    Py_END_ALLOW_THREADS
    return PyBool_FromLong(ended);
}

static PyObject *wake_pump(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_pump_wake();
    Py_RETURN_NONE;
}

static PyObject *plan_round(PyObject *Py_UNUSED(module), PyObject *seconds)
{
    uint64_t delay = nanoseconds(PyFloat_AsDouble(seconds)), now = hp_monotonic_ns();
    if (PyErr_Occurred())
        return NULL;
    if (delay != HP_NEVER && now + delay < planned) {
        planned = now + delay;
        hp_thread_wake(&hp_pump);
    }
    Py_RETURN_NONE;
}

static PyObject *on_pump(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(is_pump);
}

static PyObject *main_thread_ident(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromUnsignedLong(_PyRuntime.main_thread);
}

static PyObject *interrupt_thread(PyObject *Py_UNUSED(module), PyObject *identifier)
{
    unsigned long thread = PyLong_AsUnsignedLong(identifier);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState_SetAsyncExc(thread, PyExc_KeyboardInterrupt);
    Py_RETURN_NONE;
}

static PyObject *is_own_thread(PyObject *Py_UNUSED(module), PyObject *thread_id)
{
    long id = PyLong_AsLong(thread_id);
    return id == -1 && PyErr_Occurred() ? NULL : PyBool_FromLong(hp_is_own_thread((pid_t)id));
}

PyMethodDef hp_pump_methods[] = {
    {"start_pump", start_pump, METH_O, "Run rounds of a function that returns the seconds until its next."},
    {"stop_pump", stop_pump, METH_NOARGS, "End the pump. False if it is still in a round."},
    {"wake_pump", wake_pump, METH_NOARGS, "Ask for a round soon."},
    {"plan_round", plan_round, METH_O, "Ask for a round in so many seconds, if there is none before."},
    {"on_pump", on_pump, METH_NOARGS, "Whether the calling thread is the pump."},
    {"main_thread_ident", main_thread_ident, METH_NOARGS, "What get_ident() gives on the main thread."},
    {"interrupt_thread", interrupt_thread, METH_O, "Raise KeyboardInterrupt in a thread when it next runs Python."},
    {"is_own_thread", is_own_thread, METH_O, "Whether a kernel thread id is the pump's or the watcher's."},
    {0},
};
