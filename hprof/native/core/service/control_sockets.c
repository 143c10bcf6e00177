/* The watcher looks for a caller's socket and wakes the pump, which answers. While the pump can't,
 * the watcher tells the caller why. */
#include "compat/threads.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/files.h"
#include "os/process.h"
#include "service/control_sockets.h"
#include "service/pump.h"
#include "service/service.h"

#define POLL_NS (100 * HP_MILLISECOND)
#define EXPLAIN_NS (500 * HP_MILLISECOND)
#define ENDPOINTS 2

/* `address` changes only while the tick is removed, or before its first look. The pump takes
 * `is_waiting`; the rest is the tick's. */
typedef struct {
    struct sockaddr_un address;
    atomic_bool is_waiting;
    struct stat seen; /* each socket is answered once, so one that was left behind costs nothing */
    uint64_t explain_at;
} endpoint;

static endpoint endpoints[ENDPOINTS];
static pid_t paths_of;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static bool is_trusted(uid_t user)
{
    return user == 0 || user == geteuid();
}

static void explain_wait(const endpoint *at)
{
    int connection = hp_move_aside(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connection < 0)
        return;
    struct ucred peer;
    if (connect(connection, (const struct sockaddr *)&at->address, sizeof at->address) == 0 &&
        getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        is_trusted(peer.uid)) {
        const PyThreadState *holder = hp_pump_current_state() == HP_PUMP_WANTS_GIL ? hp_main_gil_holder() : NULL;
        send(connection, holder ? "G" : "B", 1, MSG_NOSIGNAL);
        /* The state may be freed at any moment, so it is the kernel that reads it, and the caller that checks. */
        if (holder != NULL)
            send(connection, &holder->native_thread_id, sizeof holder->native_thread_id, MSG_NOSIGNAL);
    }
    close(connection);
}

static void poll_endpoint(endpoint *at)
{
    struct stat found;
    uint64_t now = hp_monotonic_ns();
    if (lstat(at->address.sun_path, &found) < 0 || !S_ISSOCK(found.st_mode) || !is_trusted(found.st_uid)) {
        at->is_waiting = false;
        at->seen.st_ino = 0;
    } else if (!is_same_file(&found, &at->seen)) {
        at->seen = found;
        at->explain_at = now + EXPLAIN_NS;
        at->is_waiting = true;
        hp_pump_wake();
    } else if (at->is_waiting && now >= at->explain_at) {
        at->explain_at = now + EXPLAIN_NS;
        explain_wait(at);
        hp_pump_wake();
    }
}

/* A forked child has its parent's paths. The names are those of engine/control/protocol.py. */
static void take_own_paths(void)
{
    uint64_t ticks = 0;
    hp_own_start_ticks(&ticks);
    for (int i = 0; i < ENDPOINTS; i++) {
        struct sockaddr_un address = endpoints[i].address;
        char *name = strrchr(address.sun_path, '/') + 1;
        snprintf(name, (size_t)(address.sun_path + sizeof address.sun_path - name), ".hprof-%d-%llu", (int)getpid(),
                 (unsigned long long)ticks);
        endpoints[i] = (endpoint){.address = address};
    }
    paths_of = getpid();
}

static uint64_t poll_endpoints(void)
{
    if (paths_of != getpid())
        take_own_paths();
    for (int i = 0; i < ENDPOINTS; i++)
        poll_endpoint(&endpoints[i]);
    return POLL_NS;
}

static PyObject *watch_for_callers(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *paths[ENDPOINTS];
    if (!PyArg_ParseTuple(arguments, "yy", &paths[0], &paths[1]))
        return NULL;
    hp_watcher_remove(poll_endpoints);
    for (int i = 0; i < ENDPOINTS; i++) {
        endpoints[i] = (endpoint){.address.sun_family = AF_UNIX};
        snprintf(endpoints[i].address.sun_path, sizeof endpoints[i].address.sun_path, "%s", paths[i]);
    }
    paths_of = getpid();
    hp_watcher_add(poll_endpoints);
    Py_RETURN_NONE;
}

static PyObject *ignore_callers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    hp_watcher_remove(poll_endpoints);
    Py_RETURN_NONE;
}

static PyObject *take_caller(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    for (int i = 0; i < ENDPOINTS; i++)
        if (atomic_exchange(&endpoints[i].is_waiting, false))
            return PyBytes_FromString(endpoints[i].address.sun_path);
    Py_RETURN_NONE;
}

PyMethodDef hp_control_socket_methods[] = {
    {"watch_for_callers", watch_for_callers, METH_VARARGS, "Wake the pump when a socket appears at either path."},
    {"ignore_callers", ignore_callers, METH_NOARGS, "Undo watch_for_callers()."},
    {"take_caller", take_caller, METH_NOARGS, "The path of a socket that waits for an answer, once; or None."},
    {0},
};
