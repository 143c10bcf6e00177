/* Hooks that follow stderr, and the switch for these and for those of rights.c and threads.c. */
#include "interpose/process.h"

#include <errno.h>
#include <pthread.h>

#include "base/error_stream.h"
#include "interpose/imports.h"
#include "interpose/libraries.h"
#include "os/threads.h"
#include "service/plugin_threads.h"

#define BUSY_WAIT_NS 200000
#define MOST_BUSY_TRIES 5000

static int (*real_dup2)(int, int), (*real_dup3)(int, int, int);
static ssize_t (*real_write)(int, const void *, size_t);
static FILE *(*real_freopen)(const char *, const char *, FILE *);
static FILE *(*real_freopen64)(const char *, const char *, FILE *);

/* The child of a vfork() shares our memory, but its descriptors are its own. No fork handler runs there. */
static _Atomic pid_t own_pid;

static void note_pid(void)
{
    own_pid = getpid();
}

/* To put descriptor 2 onto itself says that the file there is meant. */
static bool begins_redirect(int from, int to)
{
    bool is_redirect = to == STDERR_FILENO && getpid() == own_pid;
    if (is_redirect && from != to)
        hp_stderr_before_redirect();
    return is_redirect;
}

/* A number that another thread is in the middle of opening looks free, but Linux refuses it. A program with no other
 * thread does not expect that, so it waits for hprof's to be done. */
static bool waits_for_number(int result, int *tries)
{
    if (result >= 0 || errno != EBUSY || ++*tries > MOST_BUSY_TRIES)
        return false;
    hp_nap(BUSY_WAIT_NS);
    return true;
}

static int hook_dup2(int from, int to)
{
    bool is_redirect = begins_redirect(from, to);
    int result, tries = 0;
    do
        result = real_dup2(from, to);
    while (waits_for_number(result, &tries));
    if (is_redirect && result >= 0)
        hp_stderr_after_redirect();
    return result;
}

static int hook_dup3(int from, int to, int flags)
{
    bool is_redirect = begins_redirect(from, to);
    int result, tries = 0;
    do
        result = real_dup3(from, to, flags);
    while (waits_for_number(result, &tries));
    if (is_redirect && result >= 0)
        hp_stderr_after_redirect();
    return result;
}

static FILE *reopen(FILE *(*real)(const char *, const char *, FILE *), const char *path, const char *mode, FILE *file)
{
    bool is_redirect = file == stderr && path != NULL && begins_redirect(-1, STDERR_FILENO);
    FILE *result = real(path, mode, file);
    if (is_redirect && result != NULL && fileno(result) == STDERR_FILENO)
        hp_stderr_after_redirect();
    return result;
}

static FILE *hook_freopen(const char *path, const char *mode, FILE *file)
{
    return reopen(real_freopen, path, mode, file);
}

static FILE *hook_freopen64(const char *path, const char *mode, FILE *file)
{
    return reopen(real_freopen64, path, mode, file);
}

/* Plugins print their own messages, and can't tell what descriptor 2 has become. */
static ssize_t hook_write(int descriptor, const void *bytes, size_t size)
{
    static const char mark[] = "hprof: ";
    bool is_message = descriptor == STDERR_FILENO && hp_caller_works_for_hprof() && size >= strlen(mark) &&
                      memcmp(bytes, mark, strlen(mark)) == 0;
    return is_message && !hp_has_stderr() ? (ssize_t)size : real_write(descriptor, bytes, size);
}

const hp_import hp_process_imports[] = {
    HP_IMPORT("write", HP_PROCESS, write),
    HP_IMPORT("dup2", HP_PROCESS, dup2),
    HP_IMPORT("dup3", HP_PROCESS, dup3),
    HP_IMPORT("freopen", HP_PROCESS, freopen),
    HP_IMPORT("freopen64", HP_PROCESS, freopen64),
    {0},
};

static PyObject *follow_process(PyObject *Py_UNUSED(module), PyObject *wanted)
{
    if (wanted == Py_True) {
        note_pid();
        hp_stderr_adopt(PySys_GetObject("__stderr__") != Py_None);
    }
    hp_libraries_want(HP_FOLLOW_PROCESS, wanted == Py_True);
    Py_RETURN_NONE;
}

static PyObject *has_stderr(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return hp_patched_families() >> HP_PROCESS & 1 ? PyBool_FromLong(hp_has_stderr()) : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"follow_process", follow_process, METH_O, "Whether to follow changes of rights, of stderr and of threads."},
    {"has_stderr", has_stderr, METH_NOARGS, "Whether descriptor 2 is stderr. None while that is not followed."},
    {0},
};

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, note_pid);
}

int hp_process_add_to(PyObject *module)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    return PyModule_AddFunctions(module, methods);
}
