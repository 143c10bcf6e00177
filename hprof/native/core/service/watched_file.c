#include "service/watched_file.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "service/service.h"
#include "service/thread.h"

#define LOOK_NS (200 * HP_MILLISECOND)

/* All zero for a file that is missing. */
typedef struct {
    uint64_t device, inode, size;
    struct timespec modified, changed;
} version;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next three; never held across a stat */
static char path[PATH_MAX];                              /* empty while no file is watched */
static version seen;
static uint64_t next_look = HP_NEVER;
static atomic_bool has_changed;

static version version_of(const char *file)
{
    struct stat status;
    if (stat(file, &status) < 0)
        return (version){0};
    return (version){status.st_dev, status.st_ino, (uint64_t)status.st_size, status.st_mtim, status.st_ctim};
}

uint64_t hp_look_at_watched_file(void)
{
    pthread_mutex_lock(&lock);
    if (hp_monotonic_ns() >= next_look) {
        char file[PATH_MAX];
        strcpy(file, path);
        next_look = hp_monotonic_ns() + LOOK_NS;
        pthread_mutex_unlock(&lock);
        version now = version_of(file);
        pthread_mutex_lock(&lock);
        if (memcmp(&now, &seen, sizeof now) != 0) {
            seen = now;
            has_changed = true;
            hp_pump_wake();
        }
    }
    uint64_t next = next_look;
    pthread_mutex_unlock(&lock);
    return next;
}

/* A change that the parent had yet to apply is the child's to apply too. */
void hp_watched_file_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    if (has_changed)
        hp_pump_wake();
}

static PyObject *watch_file(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *file;
    if (!PyArg_ParseTuple(arguments, "y", &file))
        return NULL;
    version now = version_of(file);
    pthread_mutex_lock(&lock);
    snprintf(path, sizeof path, "%s", file);
    seen = now;
    next_look = file[0] ? hp_monotonic_ns() + LOOK_NS : HP_NEVER;
    pthread_mutex_unlock(&lock);
    hp_thread_wake(&hp_pump);
    Py_RETURN_NONE;
}

static PyObject *take_file_change(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(atomic_exchange(&has_changed, false));
}

PyMethodDef hp_watched_file_methods[] = {
    {"watch_file", watch_file, METH_VARARGS, "Wake the pump whenever this file changes. An empty path ends that."},
    {"take_file_change", take_file_change, METH_NOARGS, "Whether it has changed since the last call."},
    {0},
};
