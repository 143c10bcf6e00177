/* Python's side of the guard: see engine/guard.py. */
#include "module.h"

#include <pthread.h>

#include "guard/action.h"
#include "guard/dump.h"
#include "guard/settings.h"
#include "service/service.h"

static PyObject *arm_guard(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *folder, *run;
    unsigned long long disk_budget, soft_limit;
    double threshold;
    int max_dumps, action;
    if (!PyArg_ParseTuple(arguments, "ysKKdii", &folder, &run, &disk_budget, &soft_limit, &threshold, &max_dumps,
                          &action))
        return NULL;
    if (strlen(folder) >= sizeof hp_settings.folder || strlen(run) >= sizeof hp_settings.run) {
        errno = ENAMETOOLONG;
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    hp_guard_lock();
    if (!hp_settings.is_armed || strcmp(folder, hp_settings.folder) != 0)
        hp_dump_forget();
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
    hp_settings.is_armed = false;
    hp_meter_set_soft_limit(0);
    hp_guard_settle();
    hp_guard_unlock();
    Py_RETURN_NONE;
}

static PyObject *keep_timeline(PyObject *Py_UNUSED(module), PyObject *is_wanted)
{
    if (is_wanted == Py_True) {
        hp_watcher_add(hp_timeline_tick);
        Py_RETURN_NONE;
    }
    hp_watcher_remove(hp_timeline_tick);
    hp_guard_lock();
    if (!hp_settings.is_armed)
        hp_meter_close();
    hp_guard_unlock();
    Py_RETURN_NONE;
}

static PyObject *set_cgroups(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *folders[HP_MAX_CGROUPS] = {0};
    int version;
    _Static_assert(HP_MAX_CGROUPS == 8, "one \"y\" for each");
    if (!PyArg_ParseTuple(arguments, "i|yyyyyyyy", &version, &folders[0], &folders[1], &folders[2], &folders[3],
                          &folders[4], &folders[5], &folders[6], &folders[7]))
        return NULL;
    hp_guard_lock();
    for (int place = 0; place < HP_MAX_CGROUPS; place++)
        hp_meter_set_cgroup(place, folders[place], version);
    if (hp_settings.is_armed)
        hp_guard_settle();
    hp_guard_unlock();
    Py_RETURN_NONE;
}

static PyObject *measure_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_guard_lock();
    hp_reading reading = *hp_meter_read(true);
    if (!hp_settings.is_armed)
        hp_meter_close();
    hp_guard_unlock();
    PyObject *limits = PyList_New(0);
    for (int i = 0; i < HP_LIMITS && limits; i++) {
        hp_usage usage = hp_usage_of(&reading, i);
        if (usage.limit_bytes == 0)
            continue;
        PyObject *limit = Py_BuildValue("sKK", usage.limit_kind, (unsigned long long)usage.used_bytes,
                                        (unsigned long long)usage.limit_bytes);
        if (limit == NULL || PyList_Append(limits, limit) < 0)
            Py_CLEAR(limits);
        Py_XDECREF(limit);
    }
    return limits;
}

static PyObject *next_incident(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_incident incident;
    hp_guard_lock();
    bool is_there = hp_dump_next_untold(&incident);
    hp_guard_unlock();
    if (!is_there)
        Py_RETURN_NONE;
    hp_usage usage = incident.cause.usage;
    return Py_BuildValue("ssKiKK", incident.cause.reason, incident.name, (unsigned long long)incident.size,
                         incident.error, (unsigned long long)usage.used_bytes, (unsigned long long)usage.limit_bytes);
}

static PyObject *set_oom_listening(PyObject *Py_UNUSED(module), PyObject *is_listening)
{
    hp_set_listening(is_listening == Py_True);
    Py_RETURN_NONE;
}

static PyObject *begin_guard_work(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(hp_python_work_begins());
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

static PyMethodDef methods[] = {
    {"arm_guard", arm_guard, METH_VARARGS, "Start to watch the limits, or change how."},
    {"disarm_guard", disarm_guard, METH_NOARGS, "Stop watching the limits."},
    {"keep_timeline", keep_timeline, METH_O, "Say whether the timeline is wanted even with the guard disarmed."},
    {"set_cgroups", set_cgroups, METH_VARARGS, "Name the memory cgroups' version and folders, innermost first."},
    {"measure_memory", measure_memory, METH_NOARGS, "Each limit in force, as (kind, used, limit)."},
    {"next_incident", next_incident, METH_NOARGS, "The oldest that plugins have not heard of, or None."},
    {"set_oom_listening", set_oom_listening, METH_O, "Say whether a plugin implements hprof_oom."},
    {"begin_guard_work", begin_guard_work, METH_NOARGS, "Whether the guard has asked for Python."},
    {"end_guard_work", end_guard_work, METH_NOARGS, "Raise what is to be raised, and let the main thread go on."},
    {"has_changed_cgroup", has_changed_cgroup, METH_NOARGS, "Whether the process was moved since the last call."},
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
