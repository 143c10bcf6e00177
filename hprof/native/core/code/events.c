/* A bounded queue of code events, which the pump empties. Names are copied at once, as the code may go. */
#include "code/events.h"

#include "base/counters.h"
#include "base/pages.h"
#include "code/lifetime.h"
#include "code/reported.h"
#include "compat/new_code.h"
#include "interpose/libraries.h"
#include "sampler/lock.h"
#include "sampler/sampler.h"
#include "service/service.h"

#define QUEUE_BYTES (2 << 20)
#define MAX_CHARACTERS 4096

HP_COUNTER(dropped, "code_events.dropped")

typedef enum { CREATED, DELETED, MOVED, LIBRARY } change;

/* The characters of a string as they are in memory, or with a width of 0 the bytes of a path. */
typedef struct {
    const void *characters;
    uint32_t length, width;
} text;

/* Followed by the characters of its two texts, and padding to a multiple of 8. */
typedef struct {
    uint64_t seq, address, size;
    int32_t kind, line;
    text name, file;
    uint64_t old_address;
} entry;

/* The sampler's lock guards these two, and so orders them with other events and with forks. */
static char *_Atomic queue; /* owned; NULL while no plugin wants events */
static _Atomic size_t used;

static size_t bytes_of(text piece)
{
    return ((size_t)piece.length * Py_MAX(piece.width, 1) + 7) & ~(size_t)7;
}

static char *put_text(char *at, text piece)
{
    memcpy(at, piece.characters, (size_t)piece.length * Py_MAX(piece.width, 1));
    return at + bytes_of(piece);
}

static void add(entry event)
{
    size_t size = sizeof event + bytes_of(event.name) + bytes_of(event.file);
    hp_lock_tables();
    bool is_first = queue != NULL && used == 0;
    if (queue != NULL && size > QUEUE_BYTES - used) {
        hp_count(&dropped, 1);
    } else if (queue != NULL) {
        event.seq = hp_next_seq();
        put_text(put_text(mempcpy(queue + used, &event, sizeof event), event.name), event.file);
        used += size;
    }
    hp_unlock_tables();
    if (is_first)
        hp_pump_wake();
}

static void library_changed(bool is_loaded, const char *path, uintptr_t address, size_t size)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    add((entry){0, address, size, is_loaded ? LIBRARY : DELETED, 0,
                {name, (uint32_t)strlen(name), 0}, {path, (uint32_t)strlen(path), 0}, 0});
}

__attribute__((constructor)) static void listen_for_libraries(void)
{
    hp_register_library_listener(library_changed);
}

static text text_of(PyObject *string)
{
    if (string == NULL || !PyUnicode_Check(string))
        return (text){"", 0, 1};
    uint32_t length = (uint32_t)Py_MIN(PyUnicode_GET_LENGTH(string), MAX_CHARACTERS);
    return (text){PyUnicode_DATA(string), length, (uint32_t)PyUnicode_KIND(string)};
}

static void add_code(change kind, PyCodeObject *code)
{
    size_t size = (size_t)(PyCode_Type.tp_basicsize + Py_SIZE(code) * PyCode_Type.tp_itemsize);
    add((entry){0, (uintptr_t)code, size, kind, code->co_firstlineno,
                text_of(code->co_qualname), text_of(code->co_filename), 0});
}

static bool is_listening(void)
{
    return queue != NULL && PyInterpreterState_Get() == PyInterpreterState_Main();
}

static bool change_reported(bool (*change_set)(const void *), const PyCodeObject *code)
{
    hp_lock_tables();
    bool has_changed = queue != NULL && change_set(code);
    hp_unlock_tables();
    return has_changed;
}

static bool code_appeared(PyCodeObject *code)
{
    if (hp_own_code || !is_listening() || !change_reported(hp_reported_add, code))
        return false;
    add_code(CREATED, code);
    return true;
}

/* A plugin's own code is left out, or one that compiles in its hook would be called for ever. */
static void code_goes(PyCodeObject *code)
{
    if (is_listening() && (change_reported(hp_reported_remove, code) || hp_own_code == 0))
        add_code(DELETED, code);
}

static char *swap_queue(char *fresh, size_t *size)
{
    hp_lock_tables();
    char *old = queue;
    *size = used;
    queue = fresh;
    used = 0;
    hp_unlock_tables();
    return old;
}

static int watch_code(void)
{
    static bool is_watching;
    if (!is_watching && hp_watch_new_code(code_appeared) < 0)
        return -1;
    is_watching = true;
    hp_before_code_is_freed = code_goes;
    hp_follow_code_lifetimes();
    return 0;
}

static PyObject *want_code_events(PyObject *Py_UNUSED(module), PyObject *argument)
{
    bool wanted = argument == Py_True;
    if (wanted == (queue != NULL))
        Py_RETURN_NONE;
    if (wanted && watch_code() < 0)
        return NULL;
    char *fresh = wanted ? hp_pages_map(QUEUE_BYTES) : NULL;
    if (wanted && fresh == NULL)
        return PyErr_NoMemory();
    hp_pages_unmap(swap_queue(fresh, &(size_t){0}), QUEUE_BYTES);
    hp_lock_tables();
    hp_reported_clear();
    hp_unlock_tables();
    hp_libraries_want(HP_REPORT_LIBRARIES, wanted);
    Py_RETURN_NONE;
}

static PyObject *take_text(const char **at, text piece)
{
    const char *characters = *at;
    *at += bytes_of(piece);
    if (piece.width == 0)
        return PyUnicode_DecodeFSDefaultAndSize(characters, piece.length);
    return PyUnicode_FromKindAndData((int)piece.width, characters, piece.length);
}

static PyObject *take_entry(const char **at)
{
    static const char *const kinds[] = {"created", "deleted", "moved", "library"};
    const entry *event = (const entry *)*at;
    *at += sizeof *event;
    PyObject *name = take_text(at, event->name), *file = name ? take_text(at, event->file) : NULL;
    return Py_BuildValue("sKNNiKKK", kinds[event->kind], (unsigned long long)event->seq, name, file, event->line,
                         (unsigned long long)event->address, (unsigned long long)event->size,
                         (unsigned long long)event->old_address);
}

static PyObject *take_code_events(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (queue == NULL || used == 0)
        return PyList_New(0);
    char *fresh = hp_pages_map(QUEUE_BYTES);
    if (fresh == NULL)
        return PyErr_NoMemory();
    size_t size;
    char *full = swap_queue(fresh, &size);
    PyObject *events = PyList_New(0);
    for (const char *at = full; events && at < full + size;) {
        PyObject *event = take_entry(&at);
        if (event == NULL || PyList_Append(events, event) < 0)
            Py_CLEAR(events);
        Py_XDECREF(event);
    }
    hp_pages_unmap(full, QUEUE_BYTES);
    return events;
}

static PyObject *add_code_event(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned char kind;
    PyObject *name, *file;
    int line;
    unsigned long long address, size, old_address;
    if (!PyArg_ParseTuple(arguments, "bUUiKKK", &kind, &name, &file, &line, &address, &size, &old_address))
        return NULL;
    add((entry){0, address, size, Py_MIN(kind, MOVED), line, text_of(name), text_of(file), old_address});
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"add_code_event", add_code_event, METH_VARARGS, "Queue a change to an embedder's code, if anyone listens."},
    {"want_code_events", want_code_events, METH_O, "Start or stop queueing. A start tells of every loaded library."},
    {"take_code_events", take_code_events, METH_NOARGS, "Empty the queue into a list of tuples."},
    {0},
};

int hp_code_add_to(PyObject *module)
{
    return PyModule_AddFunctions(module, methods);
}
