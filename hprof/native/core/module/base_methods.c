/* Python's access to the counters and to the own-code flag. */
#include "module/methods.h"

#include "base/counters.h"
#include "base/self.h"
#include "service/fork.h"

static PyObject *counters(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    PyObject *values = PyDict_New();
    for (hp_counter *counter = hp_first_counter(); counter && values; counter = counter->next) {
        PyObject *value = PyLong_FromUnsignedLongLong(counter->value);
        if (value == NULL || PyDict_SetItemString(values, counter->name, value) < 0)
            Py_CLEAR(values);
        Py_XDECREF(value);
    }
    return values;
}

/* A counter made here is never freed: a snapshot may read the list at any moment. */
static hp_counter *find_or_add_counter(const char *name)
{
    for (hp_counter *counter = hp_first_counter(); counter; counter = counter->next)
        if (strcmp(counter->name, name) == 0)
            return counter;
    hp_counter *counter = calloc(1, sizeof *counter + strlen(name) + 1);
    if (counter != NULL) {
        counter->name = strcpy((char *)(counter + 1), name);
        hp_counter_list(counter);
    }
    return counter;
}

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *name;
    unsigned long long amount = 1;
    if (!PyArg_ParseTuple(arguments, "s|K", &name, &amount))
        return NULL;
    hp_counter *counter = find_or_add_counter(name);
    if (counter == NULL)
        return PyErr_NoMemory();
    hp_count(counter, amount);
    Py_RETURN_NONE;
}

static PyObject *enter_own_code(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (hp_fork_catch_up() < 0)
        return NULL;
    hp_own_code++;
    Py_RETURN_NONE;
}

static PyObject *leave_own_code(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (hp_own_code > 0)
        hp_own_code--;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"counters", counters, METH_NOARGS, "Every counter, by name."},
    {"count", count, METH_VARARGS, "Add to a counter, making it if need be."},
    {"enter_own_code", enter_own_code, METH_NOARGS, "Catch up with a fork, and stop sampling this thread. Calls nest."},
    {"leave_own_code", leave_own_code, METH_NOARGS, "Undo one enter_own_code()."},
    {0},
};

int hp_base_add_to(PyObject *module)
{
    return PyModule_AddFunctions(module, methods);
}
