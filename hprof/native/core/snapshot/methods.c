/* Python's access to snapshots. The buffers that it passes are packed by hprof/engine. */
#include "snapshot/methods.h"

#include "base/clock.h"
#include "compat/cached_names.h"
#include "os/threads.h"
#include "snapshot/held.h"
#include "snapshot/job.h"
#include "snapshot/signals.h"

#define JOB_NAME "hprof.snapshot"
#define FIRST_PATIENCE_NS (125 * HP_MILLISECOND)
#define LAST_PATIENCE_NS (8 * HP_SECOND)

/* (records, layouts, private, numeric_values, simplify, internals); the result borrows from it. */
static int read_settings(PyObject *packed, void *result)
{
    hp_snapshot_settings *settings = result;
    const char *layouts;
    Py_ssize_t records_size, layouts_size;
    int flags[4];
    if (!PyArg_Parse(packed, "(y#y#pppp)", &settings->records, &records_size, &layouts, &layouts_size, &flags[0],
                     &flags[1], &flags[2], &flags[3]))
        return 0;
    settings->records_size = (size_t)records_size;
    settings->layouts = (const hp_layouts *)layouts;
    settings->options = (hp_walk_options){flags[0], flags[1], flags[2], flags[3]};
    if ((size_t)layouts_size >= sizeof(hp_layouts) &&
        (size_t)layouts_size == sizeof(hp_layouts) + settings->layouts->count * sizeof(hp_layout))
        return 1;
    PyErr_SetString(PyExc_ValueError, "the type layouts are not packed as the core expects");
    return 0;
}

/* None, or (texts, objects, edges, roots); the result borrows from it. */
static int read_embedder_graph(PyObject *packed, void *result)
{
    hp_embedder_graph *graph = result;
    Py_ssize_t sizes[4];
    if (packed == Py_None)
        return 1;
    if (!PyArg_Parse(packed, "(y#y#y#y#)", &graph->texts, &sizes[0], &graph->objects, &sizes[1], &graph->edges,
                     &sizes[2], &graph->roots, &sizes[3]))
        return 0;
    graph->object_count = (size_t)sizes[1] / sizeof *graph->objects;
    graph->root_count = (size_t)sizes[3] / sizeof *graph->roots;
    return 1;
}

static PyObject *set_snapshot_settings(PyObject *Py_UNUSED(module), PyObject *packed)
{
    static PyObject *kept;
    hp_snapshot_settings settings;
    if (!read_settings(packed, &settings))
        return NULL;
    hp_standing_settings = settings;
    Py_XSETREF(kept, Py_NewRef(packed));
    Py_RETURN_NONE;
}

/* A job that is dropped unfinished goes on to write its dump: this may be a forked copy of its owner. */
static void free_job(PyObject *capsule)
{
    PyMem_RawFree(PyCapsule_GetPointer(capsule, JOB_NAME));
}

/* With a GIL, Python's call comes at a safe point. Without one, another thread may be in a long C call. The others
 * must not wait for that, so they run on between tries that are ever more patient. */
static int start_at_safe_point(hp_job *job, bool sync)
{
    for (job->request.patience_ns = FIRST_PATIENCE_NS;; job->request.patience_ns *= 2) {
        job->can_retry = job->request.patience_ns < LAST_PATIENCE_NS;
        int error = hp_job_start(job, sync, false);
        if (error != EAGAIN)
            return error;
        Py_BEGIN_ALLOW_THREADS
        for (uint64_t until = hp_monotonic_ns() + job->request.patience_ns; hp_monotonic_ns() < until;)
            hp_nap(10 * HP_MILLISECOND);
        Py_END_ALLOW_THREADS
    }
}

static PyObject *start_snapshot(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    hp_job wanted = {.request.is_expendable = true};
    hp_embedder_graph graph = {0};
    unsigned long long max_bytes, budget;
    int sync;
    if (!PyArg_ParseTuple(arguments, "isO&O&K(yK)p", &wanted.request.fd, &wanted.request.reason, read_settings,
                          &wanted.settings, read_embedder_graph, &graph, &max_bytes,
                          &wanted.request.budget.folder, &budget, &sync))
        return NULL;
    hp_job *job = PyMem_RawMalloc(sizeof *job);
    PyObject *capsule = job ? PyCapsule_New(job, JOB_NAME, free_job) : PyErr_NoMemory();
    if (capsule == NULL) {
        PyMem_RawFree(job);
        return NULL;
    }
    *job = wanted;
    job->embedder_graph = graph.texts ? &graph : NULL; /* like the settings, only read until the start returns */
    job->request.max_bytes = max_bytes;
    job->request.budget.bytes = budget;
    PyThreadState *thread = PyEval_SaveThread();
    hp_unforked_list(&job->unforked);
    PyEval_RestoreThread(thread);
    job->request.usage = hp_current_usage();
    hp_drop_cached_names();
    if ((errno = HP_IS_FREE_THREADED ? start_at_safe_point(job, sync) : hp_job_start(job, sync, false)) == 0)
        return capsule;
    PyErr_SetFromErrno(PyExc_OSError);
    Py_DECREF(capsule);
    return NULL;
}

static int read_job(PyObject *capsule, void *result)
{
    hp_job *job = *(hp_job **)result = PyCapsule_GetPointer(capsule, JOB_NAME);
    if (job != NULL && job->status == NULL)
        PyErr_SetString(PyExc_ValueError, "this snapshot has ended");
    return job != NULL && job->status != NULL;
}

static PyObject *wait_for_snapshot(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    hp_job *job;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "O&d", read_job, &job, &seconds))
        return NULL;
    PyThreadState *thread = seconds <= 0 ? NULL : PyEval_SaveThread();
    bool has_ended = hp_job_wait(job, seconds > 0 ? (uint64_t)(seconds * 1e9) : 0);
    if (thread != NULL)
        PyEval_RestoreThread(thread);
    return Py_BuildValue("NK", PyBool_FromLong(has_ended), (unsigned long long)job->status->objects);
}

static PyObject *end_snapshot(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    hp_job *job;
    return read_job(capsule, &job) ? PyLong_FromLong(hp_job_end(job)) : NULL;
}

static PyObject *hold_snapshot(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    static hp_held_names names; /* the GIL guards it */
    hp_job job = {.request.is_expendable = true};
    hp_embedder_graph graph = {0};
    const char *draft, *path;
    unsigned long long budget;
    double room;
    if (!PyArg_ParseTuple(arguments, "syyO&(yK)d", &job.request.reason, &draft, &path, read_embedder_graph, &graph,
                          &job.request.budget.folder, &budget, &room))
        return NULL;
    if (strlen(draft) >= PATH_MAX || strlen(path) >= PATH_MAX)
        return errno = ENAMETOOLONG, PyErr_SetFromErrno(PyExc_OSError);
    strcpy(names.draft, draft);
    strcpy(names.path, path);
    job.embedder_graph = graph.texts ? &graph : NULL;
    job.request.budget.bytes = budget;
    hp_drop_cached_names();
    int number = hp_held_start(&job, &names, room);
    return number < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(number);
}

static PyObject *write_held(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int number;
    unsigned long long max_bytes;
    if (!PyArg_ParseTuple(arguments, "iK", &number, &max_bytes))
        return NULL;
    hp_held_write(number, max_bytes);
    Py_RETURN_NONE;
}

static PyObject *poll_held(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int number, naps_first = false;
    if (!PyArg_ParseTuple(arguments, "i|p", &number, &naps_first))
        return NULL;
    if (naps_first) { /* under gevent, time.sleep would run the program's greenlets */
        PyThreadState *thread = PyEval_SaveThread();
        hp_nap(2 * HP_MILLISECOND);
        PyEval_RestoreThread(thread);
    }
    hp_held_state state = hp_held_poll(number);
    return Py_BuildValue("NN", PyBool_FromLong(state.has_begun), PyBool_FromLong(state.has_ended));
}

static PyObject *end_held(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int number;
    if (!PyArg_ParseTuple(arguments, "i", &number))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hp_held_state state = hp_held_end(number);
    PyEval_RestoreThread(thread);
    hp_held_rest();
    return Py_BuildValue("id", state.error, (double)state.cpu_ns / 1e9);
}

static PyObject *catch_signal(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int number, wanted;
    if (!PyArg_ParseTuple(arguments, "ip", &number, &wanted))
        return NULL;
    return (errno = hp_catch_signal(number, wanted)) ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

static PyObject *take_signal(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int number;
    return PyArg_ParseTuple(arguments, "i", &number) ? PyBool_FromLong(hp_take_signal(number)) : NULL;
}

static PyMethodDef methods[] = {
    {"set_snapshot_settings", set_snapshot_settings, METH_O, "Set what snapshots use that no Python code asks for."},
    {"start_snapshot", start_snapshot, METH_VARARGS, "Fork the child that writes a dump, and return the job."},
    {"wait_for_snapshot", wait_for_snapshot, METH_VARARGS, "Whether the job has ended, and the objects written."},
    {"end_snapshot", end_snapshot, METH_O, "Kill the job if it runs. Returns 0 for a whole dump, or an errno."},
    {"hold_snapshot", hold_snapshot, METH_VARARGS, "Fork a child that waits to write. Returns its number, or None."},
    {"write_held", write_held, METH_VARARGS, "Tell a held snapshot to write its dump."},
    {"poll_held", poll_held, METH_VARARGS, "Whether a held snapshot has begun to write, and whether it has ended."},
    {"end_held", end_held, METH_VARARGS, "Kill it if it runs. Returns 0 or an errno, and its seconds of CPU time."},
    {"catch_signal", catch_signal, METH_VARARGS, "Start, renew or end noting a signal."},
    {"take_signal", take_signal, METH_VARARGS, "Whether the signal has arrived since the last call."},
    {0},
};

int hp_snapshot_add_to(PyObject *module)
{
    return PyModule_AddFunctions(module, methods);
}
