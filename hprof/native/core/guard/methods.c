/* Python's side of the guard: see engine/oom/guard.py. */
#include "guard/methods.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/files.h"
#include "disk/budget.h"
#include "guard/action.h"
#include "guard/background.h"
#include "guard/cgroup_meter.h"
#include "guard/dump.h"
#include "guard/rate_limit.h"
#include "guard/settings.h"
#include "service/service.h"

/* By the number of an embedder's heap. The GIL guards them, and a forked child keeps them. */
static hp_rate_limit heap_dumps[UINT8_MAX + 1];

/* For "O&". A bound that 64 bits can't hold is no bound. */
static int read_bound(PyObject *number, uint64_t *bytes)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (value < 0 && overflow <= 0) {
        if (!PyErr_Occurred())
            PyErr_Format(PyExc_ValueError, "expected a number of bytes, not %R", number);
        return 0;
    }
    *bytes = overflow ? PyLong_AsUnsignedLongLong(number) : (uint64_t)value; /* all ones if it fails */
    PyErr_Clear();
    return 1;
}

static PyObject *arm_guard(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *folder, *run;
    uint64_t disk_budget;
    unsigned long long soft_limit;
    double threshold;
    int max_dumps, action;
    if (!PyArg_ParseTuple(arguments, "ysO&Kdii", &folder, &run, read_bound, &disk_budget, &soft_limit, &threshold,
                          &max_dumps, &action))
        return NULL;
    if (strlen(folder) >= sizeof hp_settings.folder || strlen(run) >= sizeof hp_settings.run) {
        errno = ENAMETOOLONG;
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    hp_guard_lock();
    if (!hp_settings.is_armed || strcmp(folder, hp_settings.folder) != 0) {
        hp_dump_collect(true);
        hp_dump_forget();
    }
    strcpy(hp_settings.folder, folder);
    strcpy(hp_settings.run, run);
    hp_settings.disk_budget = disk_budget;
    hp_settings.threshold = threshold;
    hp_settings.max_dumps = Py_MAX(Py_MIN(max_dumps, HP_MOST_DUMPS), 0);
    hp_settings.action = (hp_action)action;
    hp_settings.is_armed = true;
    hp_meter_set_soft_limit(soft_limit);
    hp_guard_settle();
    hp_guard_unlock();
    hp_hooks_want(HP_FOR_GUARD, true);
    hp_watcher_add(hp_guard_tick);
    Py_RETURN_NONE;
}

static PyObject *disarm_guard(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_hooks_want(HP_FOR_GUARD, false);
    hp_watcher_remove(hp_guard_tick);
    hp_guard_lock();
    hp_dump_collect(true);
    hp_settings.is_armed = false;
    hp_meter_set_soft_limit(0);
    hp_guard_settle();
    hp_guard_unlock();
    Py_RETURN_NONE;
}

static PyObject *keep_timeline(PyObject *Py_UNUSED(module), PyObject *is_wanted)
{
    bool keeps = is_wanted == Py_True;
    if (!keeps)
        hp_watcher_remove(hp_timeline_tick);
    hp_guard_lock();
    hp_settings.keeps_timeline = keeps;
    if (keeps && !hp_settings.is_armed)
        hp_meter_read(true); /* so that its files are opened now, and not beside the program */
    hp_guard_close_unused();
    hp_guard_unlock();
    if (keeps)
        hp_watcher_add(hp_timeline_tick);
    Py_RETURN_NONE;
}

static PyObject *set_cgroups(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *proc, *folders[HP_MAX_CGROUPS] = {0};
    int version;
    _Static_assert(HP_MAX_CGROUPS == 8, "one \"y\" for each");
    if (!PyArg_ParseTuple(arguments, "iy|yyyyyyyy", &version, &proc, &folders[0], &folders[1], &folders[2],
                          &folders[3], &folders[4], &folders[5], &folders[6], &folders[7]))
        return NULL;
    hp_guard_lock();
    hp_meter_set_cgroups(version, proc, folders);
    if (hp_settings.is_armed)
        hp_guard_settle();
    hp_guard_unlock();
    Py_RETURN_NONE;
}

static PyObject *measure_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_guard_lock();
    hp_measurement reading = *hp_meter_read(true);
    hp_guard_close_unused();
    hp_guard_unlock();
    PyObject *limits = PyList_New(0);
    for (int i = 0; i < HP_LIMIT_CGROUP_BY_RSS && limits; i++) {
        hp_usage usage = hp_usage_of(&reading, i);
        if (usage.limit_bytes == 0)
            continue;
        const hp_gauge *gauge = &reading.of[i];
        PyObject *limit = Py_BuildValue(
            "(sKK)(KNNNN)", usage.limit_kind, (unsigned long long)usage.used_bytes,
            (unsigned long long)usage.limit_bytes, (unsigned long long)gauge->swap, PyBool_FromLong(gauge->throttles),
            PyBool_FromLong(gauge->is_inherited), PyBool_FromLong(gauge->counts == HP_COUNTS_CACHE_TOO),
            PyBool_FromLong(gauge->counts == HP_COUNTS_RSS));
        if (limit == NULL || PyList_Append(limits, limit) < 0)
            Py_CLEAR(limits);
        Py_XDECREF(limit);
    }
    return limits;
}

static PyObject *next_incident(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_outcome outcome;
    hp_guard_lock();
    bool is_there = hp_dump_next_untold(&outcome);
    hp_guard_unlock();
    if (!is_there)
        Py_RETURN_NONE;
    hp_usage usage = outcome.cause.usage;
    return Py_BuildValue("ssKiKK", outcome.cause.reason, outcome.name, (unsigned long long)outcome.size,
                         outcome.error, (unsigned long long)usage.used_bytes, (unsigned long long)usage.limit_bytes);
}

static PyObject *is_guard_writing(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_guard_lock();
    hp_dump_collect(false);
    bool is_writing = hp_background_count() > 0;
    hp_guard_unlock();
    return PyBool_FromLong(is_writing);
}

static PyObject *set_oom_listening(PyObject *Py_UNUSED(module), PyObject *is_listening)
{
    hp_set_listening(is_listening == Py_True);
    Py_RETURN_NONE;
}

static PyObject *begin_guard_work(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    bool has_news = hp_dump_take_news();
    return PyBool_FromLong(hp_python_work_begins() || has_news);
}

static PyObject *end_guard_work(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_python_work_ends();
    Py_RETURN_NONE;
}

static PyObject *has_changed_cgroup(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(hp_guard_take_move());
}

static PyObject *room_on_disk(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    uint64_t room = UINT64_MAX, spare_memory;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, read_bound, &spare_memory))
        return NULL;
    Py_BEGIN_ALLOW_THREADS
    int folder = hp_open_aside(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    if (folder >= 0) {
        room = hp_room_on_disk(folder, spare_memory);
        close(folder);
    }
    Py_END_ALLOW_THREADS
    return PyLong_FromUnsignedLongLong(room);
}

static PyObject *enforce_disk_budget(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *path;
    uint64_t budget;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, read_bound, &budget))
        return NULL;
    hp_budget_work work;
    Py_BEGIN_ALLOW_THREADS
    int folder = hp_open_aside(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (folder >= 0) {
        hp_make_room(&work, folder, budget, HP_FOR_OTHER_FILE, 0, 0);
        close(folder);
    }
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *may_dump_heap(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned char heap;
    uint64_t used;
    if (!PyArg_ParseTuple(arguments, "bO&", &heap, read_bound, &used))
        return NULL;
    return PyBool_FromLong(hp_rate_limit_take_for(&heap_dumps[heap], &hp_heap_rate_policy, 1, 0, used));
}

static PyObject *forget_heap_dumps(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned char heap;
    if (!PyArg_ParseTuple(arguments, "b", &heap))
        return NULL;
    heap_dumps[heap] = (hp_rate_limit){0};
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"arm_guard", arm_guard, METH_VARARGS, "Start to watch the limits, or change how."},
    {"disarm_guard", disarm_guard, METH_NOARGS, "Stop watching the limits."},
    {"keep_timeline", keep_timeline, METH_O, "Say whether the timeline is wanted even with the guard disarmed."},
    {"set_cgroups", set_cgroups, METH_VARARGS, "Name the memory cgroups' version, /proc and their folders."},
    {"measure_memory", measure_memory, METH_NOARGS, "Each limit in force, as ((kind, used, limit), details)."},
    {"next_incident", next_incident, METH_NOARGS, "The oldest that plugins have not heard of, or None."},
    {"is_guard_writing", is_guard_writing, METH_NOARGS, "Whether a dump is still being written in the background."},
    {"set_oom_listening", set_oom_listening, METH_O, "Say whether a plugin implements hprof_oom."},
    {"begin_guard_work", begin_guard_work, METH_NOARGS, "Whether the guard has asked for Python."},
    {"end_guard_work", end_guard_work, METH_NOARGS, "Raise what is to be raised, and let the main thread go on."},
    {"has_changed_cgroup", has_changed_cgroup, METH_NOARGS, "Whether the process was moved since the last call."},
    {"room_on_disk", room_on_disk, METH_VARARGS, "How large a dump in this folder may grow, whatever the budget."},
    {"enforce_disk_budget", enforce_disk_budget, METH_VARARGS, "Delete hprof's oldest files until the rest fit."},
    {"may_dump_heap", may_dump_heap, METH_VARARGS, "Whether an embedder's full heap is due a dump, which then counts."},
    {"forget_heap_dumps", forget_heap_dumps, METH_VARARGS, "Let a heap's number start afresh."},
    {0},
};

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, hp_guard_after_fork);
}

int hp_guard_add_to(PyObject *module)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    return PyModule_AddFunctions(module, methods);
}
