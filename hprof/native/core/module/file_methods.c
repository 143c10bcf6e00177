/* Files for hprof's Python. With os.open, a low number would stay taken until the thread has the GIL again. */
#include "module/methods.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "os/disk.h"

/* Keeping the GIL keeps the program from opening meanwhile, but only /proc is sure not to stall. */
static int open_named(PyObject *name, int flags)
{
    PyObject *bytes;
    if (!PyUnicode_FSConverter(name, &bytes))
        return -1;
    const char *path = PyBytes_AS_STRING(bytes);
    PyThreadState *released = hp_is_kernel_path(path) ? NULL : PyEval_SaveThread();
    int descriptor = hp_open_aside(AT_FDCWD, path, flags);
    if (released != NULL)
        PyEval_RestoreThread(released);
    if (descriptor < 0)
        PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, name);
    Py_DECREF(bytes);
    return descriptor;
}

static PyObject *open_aside(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *name;
    int flags;
    if (!PyArg_ParseTuple(arguments, "Oi", &name, &flags))
        return NULL;
    int descriptor = open_named(name, flags);
    PyObject *number = descriptor < 0 ? NULL : PyLong_FromLong(descriptor);
    if (number == NULL && descriptor >= 0)
        close(descriptor);
    return number;
}

static PyObject *move_aside(PyObject *Py_UNUSED(module), PyObject *number)
{
    int descriptor = PyObject_AsFileDescriptor(number);
    if (descriptor < 0)
        return NULL;
    descriptor = hp_move_aside(descriptor);
    return descriptor < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(descriptor);
}

static PyObject *list_aside(PyObject *Py_UNUSED(module), PyObject *name)
{
    int descriptor = open_named(name, O_RDONLY | O_DIRECTORY);
    if (descriptor < 0)
        return NULL;
    DIR *folder = fdopendir(descriptor);
    if (folder == NULL) {
        PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, name);
        close(descriptor);
        return NULL;
    }
    PyObject *names = PyList_New(0);
    while (names != NULL) {
        struct dirent *entry;
        Py_BEGIN_ALLOW_THREADS
        entry = readdir(folder);
        Py_END_ALLOW_THREADS
        if (entry == NULL)
            break;
        PyObject *text = PyUnicode_DecodeFSDefault(entry->d_name);
        if (text == NULL || PyList_Append(names, text) < 0)
            Py_CLEAR(names);
        Py_XDECREF(text);
    }
    closedir(folder);
    return names;
}

static PyMethodDef methods[] = {
    {"open_aside", open_aside, METH_VARARGS, "Open a path with these flags, at a high number. Creates with mode 0600."},
    {"move_aside", move_aside, METH_O, "Take over a descriptor, and return it under a high number."},
    {"list_aside", list_aside, METH_O, "The names in a folder, with . and .., read through a high descriptor."},
    {0},
};

int hp_files_add_to(PyObject *module)
{
    return PyModule_AddFunctions(module, methods);
}
